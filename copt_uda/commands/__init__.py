"""The commands that use a model, and so need no trainer."""

from pathlib import Path
from typing import Annotated

import typer

from ..cli import device_name

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A run folder, a model.safetensors, or a published DAFormer, HRDA, MIC or CoPT checkpoint.",
    ),
]
ImagesArgument = Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Image files, or folders of them.")]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier results in --out. Other files are never replaced.")
]
ConfidenceOption = Annotated[
    bool, typer.Option("--confidence", help="Also write <stem>_confidence.png: the top probability, from 0 to 255.")
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.", callback=device_name)]
