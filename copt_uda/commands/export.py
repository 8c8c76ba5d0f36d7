"""`copt-export`."""

from pathlib import Path
from typing import Annotated

import typer

from ..cli import new_app, run
from ..errors import UserError
from . import ModelArgument

app = new_app()


@app.command()
def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="A new file.")] = Path("model.onnx"),
    size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="The size of the images it will get. Default: the model's working size."),
    ] = None,
) -> None:
    """Write an ONNX model with the preprocessing and class names inside, checked against PyTorch."""
    from ..inference.export import default_size
    from ..inference.preprocessing import parse_size
    from ..inference.segmenter import Segmenter

    sides = parse_size(size or "")
    if size and not sides:
        raise UserError(f"--size is a width and a height, such as 1024x512, not {size!r}.")
    if out.exists():
        raise UserError(f"{out} already exists. Choose another --out, or remove it.")
    segmenter = Segmenter.load(model, "cpu")
    width, height = sides or default_size(segmenter.model)
    error = segmenter.export(out, (width, height))
    print(f"Wrote {out} for {width}×{height} images. onnxruntime's logits are within {error:.1g} of PyTorch's.")


def main() -> None:
    run(app)
