"""No file that the text stage reads can put a control code on the terminal."""

from pathlib import Path

import pytest
import torch
from commands import call, ok

from copt_uda.embeddings import Embeddings, save_embeddings
from copt_uda.text.attributes import Answer, write_table

BAD = "a\x1b]0;title\x07\x9b2Jb"


def is_safe(result):
    return result.text.replace("\n", "").isprintable()


@pytest.mark.parametrize("field", ["domain", "attributes", "source", "question"])
def test_a_table(field):
    values = {"domain": "foggy", "attributes": ("haze",), "source": "paper"}
    write_table([Answer(**values | {field: (BAD,) if field == "attributes" else BAD})], Path("t.parquet"))
    result = call("copt-prompts show t.parquet")
    assert is_safe(result) and r"a\x1b]0" in result.text


def test_a_class_list_and_a_domain():
    Path("names.txt").write_text(f"road\n{BAD}\n", encoding="utf-8")
    for result in (call("copt-embed --classes names.txt"), call("copt-prompts generate --domains", BAD)):
        assert is_safe(result) and "control character" in result.err


def test_an_artifact():
    texts = dict.fromkeys(["encoder", "model", "template", "attributes_file"], BAD)
    save_embeddings(Embeddings(torch.eye(2), ("road", BAD), attributes={BAD: []}, sources={BAD: BAD}, **texts), "a.pt")
    result = ok("copt-embed show a.pt --plot a.png")
    assert is_safe(result) and r"a\x1b]0;title\x07\x9b2Jb" in result.out
