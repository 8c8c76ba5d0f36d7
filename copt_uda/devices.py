"""Choosing where to compute."""

import re

import torch

from .errors import UserError


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA when there is one, otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", str(name)):
        raise UserError(f"{name!r} is not a device that copt-uda runs on. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"There is no {device}: PyTorch finds {torch.cuda.device_count()} GPUs. Use cpu or auto.")
    return device
