"""Finding a model's file. It needs no torch, so commands do it first."""

from pathlib import Path

from ..errors import UserError

MODEL_NAME = "model.safetensors"


def find_model(location: str | Path) -> Path:
    path = Path(location)
    if path.is_dir():
        path /= MODEL_NAME
        if not path.exists():
            raise UserError(f"{location} holds no {MODEL_NAME}. A run writes one with its first checkpoint.")
    if not path.exists():
        raise UserError(f"There is no file or run folder {path}.")
    return path
