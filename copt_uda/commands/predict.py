"""`copt-predict`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ..cli import new_app, notice, run
from ..errors import UserError
from . import ConfidenceOption, DeviceOption, ImagesArgument, ModelArgument, OverwriteOption

MUCH_SHRUNK = 2

app = new_app()


@app.command()
def predict(
    model: ModelArgument,
    images: ImagesArgument,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the results go.")] = Path("predictions"),
    overwrite: OverwriteOption = False,
    confidence: ConfidenceOption = False,
    size: Annotated[
        str | None,
        typer.Option(
            metavar="WxH|native", help="Resize images to fit this, or not at all. Default: the model's working size."
        ),
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Write a mask (<stem>.png) and an overlay (<stem>_overlay.jpg) for each image, at its size."""
    from ..inference.predict_files import plan_outputs, predict_files
    from ..inference.preprocessing import parse_size
    from ..inference.segmenter import Segmenter

    sides, native = parse_size(size or ""), (size or "").strip().lower() == "native"
    if size and not (sides or native):
        raise UserError(f"--size is native, or a width and a height such as 1024x512, not {size!r}.")
    jobs = plan_outputs(images, out, overwrite, confidence=confidence)
    segmenter = Segmenter.load(model, device, "native" if native else sides)
    if not size:
        _tell_of_shrinking([job.image for job in jobs], segmenter.model.preprocessing.size)
    predict_files(segmenter, segmenter.model.classes, jobs, out)


def _tell_of_shrinking(images: list[Path], limit: tuple[int, int] | None) -> None:
    from ..inference.preprocessing import fitted_size
    from ..io.images import read_header

    shrunk = []
    for image in images if limit else ():
        with suppress(UserError):  # it is reported when its turn comes
            size = read_header(image, [1]).size
            if (factor := max(size) / max(fitted_size(size, limit))) > MUCH_SHRUNK:
                shrunk.append((factor, image, size))
    if shrunk:
        _, image, size = max(shrunk)
        before, after = ("×".join(map(str, sides)) for sides in (size, fitted_size(size, limit)))
        others = f", and {len(shrunk) - 1} more to under half their width" if len(shrunk) > 1 else ""
        notice(
            f"{image} is shrunk from {before} to {after} to fit the model's working size{others}. If objects are "
            "as many pixels wide as in the training images, pass --size native, or --size WxH for a scale between."
        )


def main() -> None:
    run(app)
