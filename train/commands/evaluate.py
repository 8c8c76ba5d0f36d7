"""`copt-eval`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from copt_uda.cli import new_app, notice, run, say
from copt_uda.commands import DeviceOption, ModelArgument
from copt_uda.errors import UserError

from . import DataOption, JsonOption, PresetOption, SetOption, check_output

app = new_app()


@app.command()
def score(
    model: ModelArgument,
    preset: PresetOption = None,
    data: DataOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
    per_image: Annotated[Path | None, typer.Option(metavar="CSV", help="Also write each image's scores.")] = None,
    submission: Annotated[
        Path | None,
        typer.Option(metavar="ZIP", help="Also predict the test images, for the benchmark's server."),
    ] = None,
    tsne: Annotated[
        Path | None,
        typer.Option(metavar="PNG", help="Also draw the class features before and after training."),
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Score a model on validation images: by default, those of its own run."""
    check_output(submission, ".zip")
    check_output(tsne, ".png")
    check_output(per_image, ".csv")
    for path in (submission, per_image):
        if path and path.exists():
            raise UserError(f"{path} already exists. Choose another name, or remove it.")

    from copt_uda.inference.location import find_model

    from ..planning.layers import parse_assignments
    from ..scoring.request import Request

    request = Request(find_model(model), preset, data, parse_assignments(assignments or []))
    request.config()  # a mistake in it is refused before torch is imported

    from ..scoring.evaluation import Evaluation
    from ..scoring.scores import MEASURES, evaluate
    from ..scoring.submission import submission_split, write_submission
    from ..scoring.tables import score_table, write_per_image

    evaluation = Evaluation(request, device)
    test_split = submission_split(evaluation.config.data) if submission else None
    pretrained = evaluation.pretrained_encoder() if tsne else None
    summary: dict[str, Any] = {"miou": None, **{key: {} for key in MEASURES}}
    try:
        survey = evaluation.validation_set()
    except UserError as error:
        if tsne or per_image or not submission:
            raise
        notice(f"There are no scores, only the submission. {error}")
    else:
        split, scores = survey.split, evaluate(evaluation.segmenter, survey, evaluation.range, evaluation.processes)
        summary = scores.summary(evaluation.config.data.source)
        if not as_json:
            say(f"{split.name}, {len(split.samples):,} images:\n{score_table(summary)}")
        if per_image:
            write_per_image(scores, per_image)
            say(f"Wrote {per_image}", sys.stderr)
        if tsne and pretrained:
            from ..scoring.tsne import draw_tsne

            draw_tsne(evaluation.segmenter, pretrained, split, evaluation.range, tsne)
            say(f"Drew {tsne}", sys.stderr)
    if submission and test_split:
        write_submission(evaluation.segmenter, test_split, submission)
        say(f"Wrote {submission}: {len(test_split.samples):,} of {test_split.official_size:,} test images", sys.stderr)
    if as_json:
        print(json.dumps(summary, indent=2))


def main() -> None:
    run(app)
