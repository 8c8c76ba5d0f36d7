"""`copt-predict`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ..cli import new_app, run
from ..errors import UserError
from . import ConfidenceOption, DeviceOption, ImagesArgument, ModelArgument, OverwriteOption

_IF_TILES = "If objects are as many pixels wide as in the training images, pass --framing tiles to keep their scale."

app = new_app()


@app.command()
def predict(
    model: ModelArgument,
    images: ImagesArgument,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the results go.")] = Path("predictions"),
    overwrite: OverwriteOption = False,
    confidence: ConfidenceOption = False,
    coco: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="Also write the masks as a COCO file, for CVAT."),
    ] = None,
    framing: Annotated[
        Literal["scene", "tiles"] | None,
        typer.Option(
            case_sensitive=False,
            help="Fit each image to the working size, or keep the scale of training. Default: the model's.",
        ),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH|native", help="Instead, resize images to fit this, or not at all.")
    ] = None,
    scale: Annotated[float | None, typer.Option(metavar="FACTOR", help="Instead, resize every image by this.")] = None,
    value_range: Annotated[
        str | None,
        typer.Option("--range", metavar="BLACK,WHITE", help="Of 16-bit and float images. Default: the model's."),
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Write a mask (<stem>.png) and an overlay (<stem>_overlay.jpg) for each image, at its size."""
    from ..inference.coco import CocoFile
    from ..inference.location import find_model
    from ..inference.outputs import plan_outputs
    from ..inference.sizes import size_option, tell_of_resizing

    find_model(model)
    sides, ends = size_option(size), _range_option(value_range)
    coco_file = CocoFile(coco, images, overwrite) if coco else None
    jobs = plan_outputs(images, out, overwrite, confidence=confidence)

    from ..devices import keep_freed_memory
    from ..inference.predict_files import predict_files
    from ..inference.segmenter import Segmenter

    keep_freed_memory()
    segmenter = Segmenter.load(model, device, sides, ends, framing, scale)
    rule = segmenter.model.preprocessing
    if rule.fits_images and not (size or framing):
        tell_of_resizing((job.image for job in jobs), rule.size, _IF_TILES, rule.scale or 1)
    predict_files(segmenter, segmenter.model.classes, jobs, out, coco=coco_file)


def _range_option(typed: str | None) -> tuple[float, float] | None:
    from ..io.depth import ModelRanges

    if typed is None:
        return None
    try:
        black, white = map(float, typed.split(","))
    except ValueError:
        raise UserError(f"--range is the values of black and white, such as 0,4095, not {typed!r}.") from None
    return ModelRanges.of_stated((black, white)).known[0]


def main() -> None:
    run(app)
