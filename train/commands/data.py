"""`copt-data`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from copt_uda.cli import new_app, notice, printable, run, say
from copt_uda.errors import UserError

from . import DataOption, JsonOption, PresetOption, SetOption, check_output

app = new_app()


@app.callback()
def data_commands() -> None:
    """Look at data before training on it."""


@app.command()
def check(
    preset: PresetOption = None,
    data: DataOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
    sheet: Annotated[
        Path, typer.Option(metavar="PNG", help="Where to draw some images, their labels and the class shares.")
    ] = Path("data-check.png"),
) -> None:
    """Read every image and label, count the classes, and list every problem."""
    from ..data.check import as_text, findings
    from ..data.dataset import ranges_of, survey_roles
    from ..data.listing.catalogue import Catalogue
    from ..planning.layers import make_config, parse_assignments

    check_output(sheet, ".png")
    catalogue = Catalogue(make_config(preset, data=data, settings=parse_assignments(assignments or [])).data)
    surveys = survey_roles(catalogue, decode_images=True)
    ranges = ranges_of(catalogue, surveys)
    result = findings(catalogue, surveys, ranges)
    print(json.dumps(result, indent=2) if as_json else printable(as_text(result)), flush=True)
    if any(survey.split.samples for survey in surveys.values()):
        from ..report.sheet import draw_sheet

        try:
            draw_sheet(surveys, ranges, sheet)
            say(f"Drew {sheet}", sys.stderr)
        except OSError as error:
            notice(f"{sheet} cannot be written ({error.strerror}). Name another place with --sheet.")
    if problems := result["problems"]:
        raise UserError("\n  ".join([f"The data has {len(problems)} problem{'s' * (len(problems) > 1)}:", *problems]))


def main() -> None:
    run(app)
