"""`copt-train`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from copt_uda.cli import new_app, run, say
from copt_uda.errors import UserError

from . import DataOption, PresetOption, SetOption

app = new_app()


@app.command()
def train(
    embeddings: Annotated[str | None, typer.Option(metavar="FILE", help="An artifact from copt-embed.")] = None,
    preset: PresetOption = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in YAML, over the preset's.")] = None,
    data: DataOption = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="source-only, dacs, mic or copt (the default).")
    ] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="The length of the run and its schedule.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Default: 0.")] = None,
    assignments: SetOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Default: runs/<preset or data file>-<method>.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    init: Annotated[str | None, typer.Option(metavar="MODEL", help="Start a new run from these weights.")] = None,
) -> None:
    """Adapt a segmentation model from labelled source images to unlabelled target images."""
    from ..config.schema import DataConfig
    from ..data.listing.catalogue import Catalogue
    from ..planning.layers import choose_config, parse_assignments

    flags = {"embeddings": embeddings, "method": method, "steps": steps, "seed": seed, "init": init}
    overrides = parse_assignments(assignments or []) | {key: value for key, value in flags.items() if value is not None}
    saved = out / "config.yaml" if resume and out and (out / "config.yaml").is_file() else None
    for flag, path in {"--embeddings": embeddings, "--init": init}.items():
        if path and not saved and not Path(path).expanduser().exists():  # said at once, before PyTorch is imported
            raise UserError(f"There is no file {path}, which {flag} names.")
    if data and Path(data).is_file():  # choosing a preset for it asks PyTorch for a GPU
        Catalogue(DataConfig(file=data)).check_paths(needs_target=False)
    chosen, reason = choose_config(preset, config, data, overrides, resumed=saved)
    if os.environ.get("RANK", "0") == "0":
        say(f"Preset {chosen.preset}{', ' if reason else ''}{reason}.")
    Catalogue(chosen.data).check_paths(chosen.uses_teacher)

    from ..launch import train as launch

    launch(chosen, out, resume=resume)


def main() -> None:
    run(app)
