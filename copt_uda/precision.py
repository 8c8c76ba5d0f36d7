"""Which precision a device is quick in, and keeping delicate arithmetic out of it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    native = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return bool(native and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def no_autocast(device: torch.device) -> AbstractContextManager[object]:
    if torch.amp.autocast_mode.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


@contextmanager
def true_float32() -> Iterator[None]:
    """Stop PyTorch rounding the inputs of float32 products, as it does by default in convolutions on recent GPUs."""
    every: Any = torch.backends
    cudnn, mkldnn = every.cudnn, every.mkldnn
    with ExitStack() as undo:
        # Parents come first. A child that does not follow then has a value of its own, which can be put back exactly.
        for owner in (every, cudnn, cudnn.conv, every.cuda.matmul, mkldnn.conv, mkldnn.matmul):
            if (value := owner.fp32_precision) != "ieee":
                owner.fp32_precision = "ieee"
                undo.callback(setattr, owner, "fp32_precision", value)
        yield


@contextmanager
def readable_tf32_flag() -> Iterator[None]:
    """torch.export reads `cudnn.allow_tf32`, which raises once a caller has set an `fp32_precision`."""
    cudnn: Any = torch.backends.cudnn
    with ExitStack() as undo:
        try:
            bool(cudnn.allow_tf32)
        except RuntimeError:
            for owner in (cudnn.conv, cudnn.rnn):
                undo.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
            cudnn.allow_tf32 = True
        yield


def widen(tensor: Tensor) -> Tensor:
    """The tensor in at least float32."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
