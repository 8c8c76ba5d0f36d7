"""`copt-compare`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from copt_uda.cli import new_app, printable, run
from copt_uda.errors import UserError

from . import JsonOption, check_output

app = new_app()


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUNS...", help="Run folders, or folders of them.")],
    as_json: JsonOption = False,
    plot: Annotated[Path, typer.Option(metavar="PNG", help="Where to draw the comparison.")] = Path("compare.png"),
) -> None:
    """Group runs by the settings in which they differ, with the mean and spread over their seeds."""
    from ..report import comparison as showing
    from ..scoring import compare as comparing

    check_output(plot, ".png")
    comparison = comparing.compare(runs)
    print(json.dumps(comparison, indent=2) if as_json else printable(showing.table(comparison)), flush=True)
    if comparison["groups"]:
        showing.plot(comparison, plot)
        print(f"Drew {plot}", file=sys.stderr)
    elif not comparison["unscored"]:
        raise UserError("None of these is a finished run.")


def main() -> None:
    run(app)
