"""What the text encoders share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Protocol

import torch
from huggingface_hub.errors import GatedRepoError
from torch import Tensor

from copt_uda.devices import pick_device
from copt_uda.errors import UserError, first_line


class TextEncoder(Protocol):
    model: str
    """The name that `--model` takes to load this encoder again."""
    max_tokens: float

    def count_tokens(self, prompts: Sequence[str]) -> list[int]:
        """Each prompt's full length, special tokens included."""

    def encode(self, prompts: Sequence[str]) -> Tensor:
        """One float32 row for each prompt of a batch."""


@cache
def device() -> str:
    return str(pick_device())


def _is_gated(error: BaseException | None) -> bool:
    """The libraries wrap the hub's error in their own."""
    return error is not None and (isinstance(error, GatedRepoError) or _is_gated(error.__context__))


@contextmanager
def loading(model: str, option: str = "--model") -> Iterator[None]:
    """Turn the many ways in which fetching or reading a model fails into one message."""
    try:
        yield
    except UserError:
        raise
    except torch.OutOfMemoryError:
        raise UserError(f"{model} does not fit on the GPU. Set CUDA_VISIBLE_DEVICES='' to use the CPU.") from None
    except Exception as error:
        if _is_gated(error):
            raise UserError(
                f"{model} is a gated model. Accept its terms on its Hugging Face page and set HF_TOKEN "
                f"(or run `hf auth login`), or give {option} a local folder that holds it."
            ) from None
        raise UserError(
            f"Cannot load the model {model}: {first_line(error).rstrip('.')}. Check the name and the "
            f"network, set HF_TOKEN if the model is gated or private, or give {option} a local folder."
        ) from None
