"""The trainer: `train(make_config(preset="demo", method="mic"), "runs/mine")`. The exports are lazy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config.schema import Config
    from .launch import train
    from .planning.layers import make_config

__all__ = ["Config", "make_config", "train"]

_MODULES = {"Config": "config.schema", "make_config": "planning.layers", "train": "launch"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
