"""Activation checkpointing that leaves the result as it is."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from torch import nn
from torch.utils.checkpoint import checkpoint

from .encoder import BATCH_NORM


def recompute_in_backward(unit: nn.Module) -> None:
    """Make `unit` keep only its input, and run again when its gradient is needed."""
    norms = [module for module in unit.modules() if isinstance(module, BATCH_NORM)]
    options = {"context_fn": lambda: (nullcontext(), _statistics_kept(norms))} if norms else {}
    unit.forward = partial(checkpoint, unit.forward, use_reentrant=False, **options)


@contextmanager
def _statistics_kept(norms: list[BATCH_NORM]) -> Iterator[None]:
    """The second run must not count its batch in the running statistics again, so it gets copies."""
    kept = [(norm, name, buffer) for norm in norms for name, buffer in norm.named_buffers(recurse=False)]
    for norm, name, buffer in kept:
        setattr(norm, name, buffer.clone())
    try:
        yield
    finally:
        for norm, name, buffer in kept:
            setattr(norm, name, buffer)
