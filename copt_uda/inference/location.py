"""Finding a model's file, and reading how it describes itself. Neither needs torch, so commands do them first."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ..errors import UserError

MODEL_NAME = "model.safetensors"
METADATA_KEY = "copt_uda"


def find_model(location: str | Path) -> Path:
    path = Path(location)
    if path.is_dir():
        path /= MODEL_NAME
        if not path.exists():
            raise UserError(f"{location} holds no {MODEL_NAME}. A run writes one with its first checkpoint.")
    if not path.exists():
        raise UserError(f"There is no file or run folder {path}.")
    return path


def description_in(path: Path) -> dict[str, Any] | None:
    """None if this is not a model file of copt-uda, and empty if its description is damaged."""
    try:
        with safe_open(path, "numpy") as file:
            return dict(json.loads((file.metadata() or {})[METADATA_KEY]))
    except (SafetensorError, KeyError):
        return None
    except (ValueError, TypeError):
        return {}
