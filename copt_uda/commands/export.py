"""`copt-export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..cli import new_app, notice, run, say
from ..errors import UserError
from . import ModelArgument

app = new_app()


@app.command()
def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="A new file.")] = Path("model.onnx"),
    size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="Take images of this size only. Default: any, where the model allows it."),
    ] = None,
) -> None:
    """Write an ONNX model with the preprocessing and class names inside, checked against PyTorch."""
    from ..inference.location import find_model
    from ..inference.preprocessing import parse_size

    find_model(model)
    sides = parse_size(size or "")
    if size and not (sides and min(sides)):
        raise UserError(f"--size is a width and a height, such as 1024x512, not {size!r}.")
    if out.exists():
        raise UserError(f"{out} already exists. Choose another --out, or remove it.")

    from ..inference.export import export_onnx
    from ..inference.model_file import load_model

    sides, error = export_onnx(load_model(model), out, sides, lambda step: say(step, sys.stderr))
    takes = f"{sides[0]}×{sides[1]} images" if sides else "images of any size"
    say(f"Wrote {out} for {takes}. onnxruntime's logits are within {error:.1g} of PyTorch's.")
    if sides and not size:
        notice("This model's graph takes one size of image. --size WxH chooses another.")


def main() -> None:
    run(app)
