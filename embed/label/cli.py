"""`copt-label`: from class embeddings and images to masks."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from copt_uda.cli import new_app, notice, run
from copt_uda.commands import ConfidenceOption, DeviceOption, ImagesArgument, OverwriteOption
from copt_uda.errors import UserError, listing
from copt_uda.text.versions import ARTIFACTS

_IF_SHRUNK = "Small objects may be lost. A larger --size WxH, or --size native, keeps more and takes longer."

app = new_app()


@app.command()
def label(
    images: ImagesArgument,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CLIP artifact of copt-embed. Default: the latest version.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the results go.")] = Path("labelled"),
    data: Annotated[
        Path | None,
        typer.Option(metavar="YAML", help="Use this data file's classes and label values, not the artifact's classes."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="A trained model. The text adds the classes it has not learnt."),
    ] = None,
    unseen: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A class that --model lists but has not learnt. May be repeated."),
    ] = None,
    min_confidence: Annotated[
        float, typer.Option(min=0, max=1, help="Pixels with a lower top probability get the ignore value.")
    ] = 0,
    confidence: ConfidenceOption = False,
    size: Annotated[
        str | None,
        typer.Option(metavar="WxH|native", help="Resize images to fit this, or not at all. Default: 1120x448."),
    ] = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Write a mask (<stem>.png) and an overlay (<stem>_overlay.jpg) for each image, from the class names alone."""
    if math.isnan(min_confidence):
        raise UserError("--min-confidence needs a number from 0 to 1.")
    if unseen and not model:
        raise UserError("--unseen names classes of a trained model. Give that as --model.")
    artifact = ARTIFACTS.given_or_latest(embeddings)

    from copt_uda.data_file import read_data_file
    from copt_uda.inference.location import find_model
    from copt_uda.inference.outputs import plan_outputs
    from copt_uda.inference.sizes import size_option, tell_of_resizing

    if model:
        find_model(model)
    sides, described = size_option(size), read_data_file(data) if data else None
    jobs = plan_outputs(images, out, overwrite, confidence=confidence)

    from copt_uda.devices import pick_device
    from copt_uda.inference.predict_files import predict_files
    from copt_uda.inference.preprocessing import Preprocessing
    from copt_uda.inference.segmenter import Segmenter
    from copt_uda.text.dense.scorer import WORKING_SIZE

    from .inputs import Inputs
    from .labeller import Labeller, LearntClasses

    chosen, inputs = pick_device(device), Inputs(artifact, data, described)
    learnt = LearntClasses(Segmenter.load(model, chosen, sides).model, unseen or [], inputs.classes) if model else None
    text = inputs.scorer(chosen)
    if supplied := learnt.lacking if learnt else inputs.classes.names:
        notice(f"{artifact} ({inputs.artifact.model}) supplies {listing(supplied, 20)}.")
    else:
        notice(f"{model} has every class, so the text adds none. If its labels lacked some, name each with --unseen.")
    if advice := inputs.training_advice(min_confidence > 0):
        notice(advice)
    limit = None if sides == "native" else sides or WORKING_SIZE
    rule = learnt.segmenter.model.preprocessing if learnt else Preprocessing(size=limit, window=None)
    if not size and rule.framing == "scene":
        tell_of_resizing((job.image for job in jobs), WORKING_SIZE, _IF_SHRUNK, None)
    read = partial(inputs.read_picture, rule=rule)
    predict_files(Labeller(read, text, limit, learnt, min_confidence), inputs.classes, jobs, out, inputs.unlabelled)


def main() -> None:
    run(app)
