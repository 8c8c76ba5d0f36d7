"""`copt-prompts generate` against `transformers serve` on loopback."""

import http.client
import json
import os
import socket
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest
from commands import BIN, ok, refused
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = """\
{% if 'foggy' in messages[-1].content %}<|im_start|>user
{{ messages[-1].content | replace('foggy', 'dark') }}<|im_end|>
<|im_start|>assistant
{"attributes": ["deep shadows", "low light"]}<|im_end|>
<|im_start|>user
{{ messages[-1].content | replace('foggy', 'wet') }}<|im_end|>
<|im_start|>assistant
{"attributes": ["shiny roads", "puddles"]}<|im_end|>
{% else %}<|im_start|>system
You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>
{% endif %}<|im_start|>user
{{ messages[-1].content }}<|im_end|>
<|im_start|>assistant
"""
"""So small a model writes a list only after examples, and it gets them only for one domain. Its decoding is greedy."""


@pytest.fixture
def base_url():
    """A server of the model `smol`, which is MODEL with TEMPLATE."""
    Path("smol").mkdir()
    for name in (
        "model.safetensors",
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ):
        Path("smol", name).symlink_to(hf_hub_download(MODEL, name))
    Path("smol/chat_template.jinja").write_text(TEMPLATE)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = f"serve smol --host 127.0.0.1 --port {port} --device cpu --dtype float32"
    environment = {**os.environ, "HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_OFFLINE": "1"}
    with Path("server.log").open("w") as log:
        server = subprocess.Popen([BIN / "transformers", *options.split()], stdout=log, stderr=log, env=environment)
    try:
        deadline = time.monotonic() + 300
        while not healthy(port):
            assert server.poll() is None and time.monotonic() < deadline, Path("server.log").read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def healthy(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def saved_replies(domain):
    return [
        json.loads(path.read_text())["reply"] for path in Path("data/attributes/answers").glob(f"{domain}_*/*.json")
    ]


def test_a_real_list_becomes_a_table_and_each_real_failure_is_named(base_url):
    generate = f"copt-prompts generate --base-url {base_url} --model smol --domains"

    assert "thermal: no usable list of short phrases" in refused(f"{generate} thermal --max-tokens 60")
    first, second = saved_replies("thermal")  # with the schema, which this server ignores, and without
    assert first == second and "thermal" in first.lower()
    assert "cut off at the length limit. Raise --max-tokens" in refused(f"{generate} foggy --max-tokens 3")
    wrong_model = refused(f"{generate} foggy --model another")
    assert "HTTP 400" in wrong_model and "smol" in wrong_model
    assert not list(Path().rglob("*.parquet"))

    ok(f"{generate} foggy --max-tokens 60")
    table = pd.read_parquet("data/attributes/v1.parquet")
    (reply,) = set(table["reply"])
    assert list(table["attribute"]) == json.loads(reply)["attributes"]
    assert len(table) > 1 and set(table["source"]) == {"smol"} and reply in saved_replies("foggy")
