"""The commands that use a model, and so need no trainer."""

from typing import Annotated

import typer

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A run folder, a model.safetensors, or a published DAFormer, HRDA, MIC or CoPT checkpoint.",
    ),
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
