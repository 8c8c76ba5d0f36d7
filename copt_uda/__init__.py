"""Domain-adaptive semantic segmentation with CoPT.

The exports are lazy: every command imports this file, and torch takes seconds to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .embeddings import load_embeddings
    from .errors import UserError
    from .inference.segmenter import Segmenter
    from .loss import CoPTLoss

__all__ = ["CoPTLoss", "Segmenter", "UserError", "load_embeddings"]

_MODULES = {
    "CoPTLoss": "loss",
    "Segmenter": "inference.segmenter",
    "UserError": "errors",
    "load_embeddings": "embeddings",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
