"""The trainer's commands. They import the trainer only once they run, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

from copt_uda.errors import UserError

PresetOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="demo, camvid-day2dusk, gta2cs, synthia2cs, cs2acdc or cs2dz. Add -dinov2 to any but the first, "
        "or -512 (for small GPUs) to the last four. With a data file: own-data-cpu, own-data-gpu or correction.",
    ),
]
DataOption = Annotated[
    str | None,
    typer.Option(metavar="FOLDER|YAML", help="The folder that holds the data sets (default: data), or your data file."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting, such as data.crop=512. May be repeated."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def check_output(path: Path | None, suffix: str) -> None:
    """Pictures and zips are made afresh on each call, but only under a name that says what they are."""
    if path and (path.suffix.lower() != suffix or path.is_dir()):
        raise UserError(f"{path} should be the name of a {suffix} file.")
