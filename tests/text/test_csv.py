"""Users' own attributes: the CSV that they export, edit and embed."""

import csv
from pathlib import Path

import pytest
import torch
from commands import ok, refused
from hypothesis import given, settings
from hypothesis import strategies as st

from copt_uda import load_embeddings
from copt_uda.io.csv_file import tidy
from copt_uda.text.attribute_csv import write_csv
from copt_uda.text.attributes import Answer, read_table, write_table
from copt_uda.text.phrases import CONTROL

CLEAN = 'domain,rank,attribute\nfoggy,1,"soft, diffused light"\nfoggy,2,café glow\nreal,1,NA\n'
MINE = Path("mine.csv")


def test_an_unedited_export_gives_the_same_embeddings_and_an_edit_changes_them(table, embed):
    ok(embed)
    ok("copt-prompts export --out mine.csv")
    assert ok(f"{embed} --attributes mine.csv").out.split()[-1] == "artifacts/v1.pt"
    MINE.write_bytes(MINE.read_bytes().replace(b"perfect symmetry", b"flat shading"))
    ok(f"{embed} --attributes mine.csv")
    before, after = load_embeddings("artifacts/v1.pt"), load_embeddings("artifacts/v2.pt")
    assert "flat shading" in after.attributes["synthetic"]
    assert after.sources["synthetic"] == "user"
    assert not torch.allclose(before.embeddings, after.embeddings, atol=1e-3)


def test_an_edited_file_is_not_exported_over(table):
    ok("copt-prompts export")
    Path("data/attributes/v1.csv").write_text(CLEAN)
    assert "already exists" in refused("copt-prompts export")
    assert Path("data/attributes/v1.csv").read_text() == CLEAN


def test_cells_stay_text_in_a_spreadsheet_and_come_back_unchanged():
    texts = ("=1+1", "+glow", "-5 stops", "@home", "3/4", "007", "1e5", "TRUE", "#N/A", "'=quoted")
    write_table([Answer("=domain", texts, "paper")], Path("odd.parquet"))
    ok("copt-prompts export odd.parquet --out mine.csv")
    rows = list(csv.DictReader(MINE.read_text("utf-8-sig").splitlines()))
    assert [(row["domain"], row["attribute"]) for row in rows] == [("'=domain", f"'{text}") for text in texts]
    assert read_table(MINE) == [Answer("=domain", texts, "user")]


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.text("='\"+-@#,;|\\ 1e.aé雾", min_size=1).map(tidy).filter(lambda t: t and not CONTROL.search(t)))
def test_any_text_survives_the_round_trip(text):
    MINE.unlink(missing_ok=True)
    write_csv({"real": [text]}, MINE)
    assert read_table(MINE)[0].attributes == (text,)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\nDomain;Rank;Attribute\nfoggy;1;soft, diffused light\nfoggy;2;café glow\nreal;1;NA\n;;\n",
        "attribute\tdomain\tnote\nsoft, diffused light\tFog\tok\ncafe\u0301\xa0glow\tFOGGY.\nNA\tｒｅａｌ\n",
        'My "best" attributes, by domain\n\n' + CLEAN.replace("\nreal", "\n\n,,\nreal"),
        'domain, attribute\nfoggy, "soft, diffused light"\nreal, NA\nfog, café glow \nfog,Café Glow',
        CLEAN + CLEAN,
    ],
)
def test_files_as_people_save_them(saved):
    MINE.write_bytes(saved.encode())
    expected = [
        Answer("foggy", ("soft, diffused light", "café glow"), "user"),
        Answer("real", ("NA",), "user"),
    ]
    assert read_table(MINE) == expected


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.replace('"', ""), "line 2 has more cells"),
        (CLEAN + 'real,2,"open\nreal,3,more\n', "line 5 is not valid CSV"),
        (CLEAN + ",2,glare\n", "line 5: the domain is empty"),
        (CLEAN + "real,glare\n", "line 5: the attribute is empty"),
        (CLEAN + "real,2,#NAME?\n", "spreadsheet error"),
        (CLEAN + "real,2,\x1b[31mred\n", "control character"),
        (CLEAN + f"real,2,{'x' * 1001}\n", "limit is 1,000"),
        (CLEAN + "".join(f"real,2,a{n}\n" for n in range(200)), "200 attributes"),
        (CLEAN * 20_000, "larger than the limit"),
        (CLEAN.partition("\n")[2], "no header row"),
        ("domain,attribute,Attribute\nreal,a,b\n", "two columns"),
        ("domain,attribute\n", "holds no attributes"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_unclear_files_are_refused_with_the_cause(saved, cause):
    MINE.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert cause in refused("copt-embed --attributes mine.csv")
