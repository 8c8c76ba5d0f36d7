"""`copt-predict`."""

from pathlib import Path
from typing import Annotated

import typer

from ..cli import new_app, run
from ..errors import UserError
from . import DeviceOption, ModelArgument

app = new_app()


@app.command()
def predict(
    model: ModelArgument,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Image files, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the results go.")] = Path("predictions"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in --out.")] = False,
    device: DeviceOption = "auto",
) -> None:
    """Write a mask (<stem>.png) and an overlay (<stem>_overlay.jpg) for each image, at its size."""
    from ..inference.predict_files import plan_outputs, predict_files
    from ..inference.segmenter import Segmenter

    plan = plan_outputs(images, out, overwrite)
    failed = predict_files(Segmenter.load(model, device), plan)
    print(f"Wrote masks and overlays for {len(plan) - failed} of {len(plan)} images to {out}")
    if failed:
        raise UserError(f"{failed} of {len(plan)} images failed; each is named above.")


def main() -> None:
    run(app)
