"""`copt-ask`."""

from pathlib import Path
from typing import Annotated

import typer

from copt_uda.cli import new_app, quoted, run, say
from copt_uda.commands import DeviceOption, ModelArgument
from copt_uda.errors import UserError

from ..ask import DEFAULT_FOLDER, MAX_POINTS, PAGE_NAME, POINTS_NAME, is_taken, new_round

app = new_app()


@app.command()
def ask(
    model: ModelArgument,
    data: Annotated[str | None, typer.Option(metavar="YAML", help="Your data file. Default: the run's own.")] = None,
    points: Annotated[int, typer.Option(metavar="N", help=f"How many to ask about, up to {MAX_POINTS:,}.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Another seed draws other points.")] = 0,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help=f"For {PAGE_NAME} and {POINTS_NAME}.")] = DEFAULT_FOLDER,
    device: DeviceOption = "auto",
) -> None:
    """Draw points in the target images, and write a page on which to name their classes.

    The answers can correct the model, or measure it.
    """
    if not 1 <= points <= MAX_POINTS:
        raise UserError(f"--points takes 1 to {MAX_POINTS:,}. For more, ask again with another --out and --seed.")
    if is_taken(out) or out.is_file():
        options = quoted(*new_round() or ["--out", str(DEFAULT_FOLDER), "--seed", str(seed + 1)])
        raise UserError(f"{out} is taken, and may hold answers. For other points in another folder, give {options}")

    from copt_uda.inference.location import find_model

    from ..scoring.request import Request

    request = Request(find_model(model), None, data, {})
    if not request.names_data:
        raise UserError(f"{request.model} is not in a run folder. Name the target's images with --data YAML.")
    request.config()  # a mistake in it is refused before torch is imported

    from ..ask.asker import Asker
    from ..ask.page import write_questions
    from ..scoring.evaluation import Evaluation

    asker = Asker(Evaluation(request, device))
    write_questions(asker, asker.points(points, seed), out)
    say(f"Wrote {points:,} points to {out / POINTS_NAME}. To answer them, open {out / PAGE_NAME} in a browser.")


def main() -> None:
    run(app)
