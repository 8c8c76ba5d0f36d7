"""The text tower of an open_clip model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import open_clip
from open_clip.transformer import TextTransformer
from torch import Tensor

from copt_uda.text.dense.hub import both_towers, loading, resolve_clip

from .encoder import device


class ClipEncoder:
    def __init__(self, model: str) -> None:
        name, weights = resolve_clip(model)
        self.model = f"{name}:{weights}" if weights else name
        with loading(self.model):
            self.tokenizer = open_clip.get_tokenizer(name)
        self.max_tokens: float = self.tokenizer.context_length

    @cached_property
    def network(self) -> Any:
        with loading(self.model):
            network = both_towers(self.model)
            network.visual = None
            return network.to(device()).eval()

    def count_tokens(self, prompts: Sequence[str]) -> list[int]:
        return [len(self.tokenizer.encode(prompt, add_special_tokens=True)) for prompt in prompts]

    def encode(self, prompts: Sequence[str]) -> Tensor:
        tokens = self.tokenizer(list(prompts))
        if _ignores_padding(getattr(self.network, "text", None)):
            tokens = tokens[:, : int(tokens.argmax(dim=1).max()) + 1]
        vectors: Tensor = self.network.encode_text(tokens.to(device()), normalize=False)
        return vectors.float()


def _ignores_padding(tower: Any) -> bool:
    """Whether the tower is causal and is read at the end token, so that nothing after that token matters."""
    return (
        isinstance(tower, TextTransformer)
        and tower.attn_mask is not None
        and tower.cls_emb is None
        and tower.pool_type == "argmax"
    )
