"""What the text encoders share."""

from collections.abc import Sequence
from functools import cache
from typing import Protocol

from torch import Tensor

from copt_uda.devices import pick_device


class TextEncoder(Protocol):
    model: str
    """The name that `--model` takes to load this encoder again."""
    max_tokens: float

    def count_tokens(self, prompts: Sequence[str]) -> list[int]:
        """Each prompt's full length, special tokens included."""

    def encode(self, prompts: Sequence[str]) -> Tensor:
        """A float32 vector for each of some prompts that have the same number of tokens."""


@cache
def device() -> str:
    return str(pick_device())
