"""`copt-prompts` with the paper's answers, and the parquet table."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from commands import ok, refused

from copt_uda.text.versions import Versions

PAPER = json.loads((Path(__file__).parents[2] / "data/attributes/paper.json").read_text())
FIRST = Path("data/attributes/v1.parquet")


def tables():
    return sorted(path.name for path in FIRST.parent.glob("*.parquet"))


def test_with_no_llm_the_papers_answers_are_written_and_shown():
    assert "paper's answers" in ok("copt-prompts generate --domains synthetic real").out
    frame = pd.read_parquet(FIRST)
    assert list(frame["attribute"]) == PAPER["synthetic"] + PAPER["real"]
    assert list(frame["rank"]) == [*range(1, 15), *range(1, 17)]
    assert set(frame["source"]) == {"paper"}
    assert frame["question"].iloc[-1] == "What makes a real image look real?"
    shown = ok("copt-prompts show").out
    assert all(text in shown for text in [str(FIRST), "paper", *frame["attribute"]])


@pytest.mark.parametrize(
    "typed",
    [
        "--domains Day NIGHT fog",
        "--domains=daytime 'Night Time' Foggy --source paper",
        "--domains day_time, night-time,fog",
        "--domains day --domains night fog foggy",
    ],
)
def test_spellings_of_the_papers_domains(typed):
    ok(f"copt-prompts generate {typed}")
    frame = pd.read_parquet(FIRST)
    assert list(frame["domain"].unique()) == ["day-time", "night-time", "foggy"]
    assert len(frame) == 44


def test_only_a_result_equal_to_the_latest_is_not_written_again():
    printed = [ok(f"copt-prompts generate --domains {d}").out.split()[-1] for d in ("fog", "fog", "rain", "fog")]
    assert [Path(path).stem for path in printed] == ["v1", "v1", "v2", "v3"]
    assert len(tables()) == 3


def test_versions_are_ordered_by_number_and_a_damaged_one_is_kept(table):
    FIRST.rename(FIRST.with_stem("v9"))
    FIRST.with_stem("v10").write_text("damaged")
    ok("copt-prompts generate --domains fog")
    assert FIRST.with_stem("v10").read_text() == "damaged"
    assert "v11.parquet" in ok("copt-prompts show").out


def test_writers_at_the_same_time_get_versions_of_their_own():
    versions = Versions(Path("results"), ".txt")
    with ThreadPoolExecutor(8) as pool:
        added = pool.map(lambda n: versions.add(lambda p: p.write_text(str(n)), lambda _: False), range(8))
    assert [path.read_text() for path, _ in added] == list("01234567")


def test_out_is_never_overwritten():
    ok("copt-prompts generate --domains fog --out mine/fog.parquet")
    assert "already exists" in refused("copt-prompts generate --domains rain --out mine/fog.parquet")
    assert "hazy atmosphere" in ok("copt-prompts show mine/fog.parquet").out
    assert tables() == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--domains real underwater", "no answers for 'underwater'"),
        ("--domains real ''", "is empty"),
        ("--domains --refresh", "needs one or more names"),
        (f"--domains {'x' * 101}", "limit is 100"),
        ("--domains " + " ".join(f"d{n}" for n in range(33)), "at most 32"),
        ("--domains real --out table.csv", "ends in .parquet"),
    ],
)
def test_bad_requests_write_nothing(arguments, cause):
    assert cause in refused(f"copt-prompts generate {arguments}")
    assert tables() == []


@pytest.mark.parametrize("command", ["copt-prompts show", "copt-prompts export", "copt-embed"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (FIRST.unlink, "no attribute table"),
        (lambda: FIRST.write_bytes(FIRST.read_bytes()[:-40]), "cut short"),
        (lambda: FIRST.write_bytes(b""), "not a parquet file"),
        (lambda: pd.DataFrame({"price": [1]}).to_parquet(FIRST), "not an attribute table"),
        (lambda: pd.read_parquet(FIRST).assign(format_version=2).to_parquet(FIRST), "Upgrade copt-uda"),
        (
            lambda: pd.read_parquet(FIRST).assign(attribute=None).to_parquet(FIRST),
            "row 1: the attribute is empty",
        ),
    ],
)
def test_bad_tables_are_refused(table, command, damage, cause):
    damage()
    assert cause in refused(command)


def test_help_imports_no_heavy_library():
    code = "import sys, copt_uda.embed.cli, copt_uda.prompt_gen.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas", "openai", "transformers", "matplotlib"} & set(modules)
    assert "--domains" in ok("copt-prompts generate --help").out
    assert "--encoder" in ok("copt-embed --help").out
