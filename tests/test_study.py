"""The study of real shifts, as far as it can be tested without its data sets."""

from pathlib import Path

import pytest

from copt_uda.data_file import read_data_file

STUDY = Path(__file__).parents[1] / "benchmarks/shifts"


@pytest.fixture(autouse=True)
def _scripts(monkeypatch):
    monkeypatch.syspath_prepend(STUDY)


@pytest.mark.parametrize("shift", [path.stem for path in sorted(STUDY.glob("*.yaml"))])
@pytest.mark.parametrize("form", ["unlabelled", "all"])
def test_a_shifts_target_has_labels_only_when_asked(shift, form):
    from forms import data_file

    targets = read_data_file(data_file(shift, form, Path("repositories"), Path())).target
    assert {bool(one.labels) for one in targets} == {form == "all"}


def test_the_docs_tables_are_those_of_the_results_file(monkeypatch, capsys):
    from summary import main

    monkeypatch.setattr("sys.argv", ["summary.py", "--plot", "shifts.png"])
    main()
    tables = [block for block in capsys.readouterr().out.split("\n\n") if block.startswith("|")]
    page = (STUDY.parents[1] / "docs/results.md").read_text(encoding="utf-8")
    assert tables and all(table in page for table in tables)
    assert Path("shifts.png").exists()
