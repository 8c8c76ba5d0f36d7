"""The text tower of an open_clip model."""

import logging
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import open_clip
from open_clip.transformer import TextTransformer
from torch import Tensor

from copt_uda.errors import UserError, listing, nearest

from .encoder import device, loading


def _resolve(model: str) -> tuple[str, str | None]:
    """The architecture and weights that `--model` names."""
    logging.getLogger("open_clip").setLevel(logging.CRITICAL)  # it logs each error that it then raises
    if model.startswith(("hf-hub:", "local-dir:")):
        return model, None
    if Path(model).is_dir():
        return f"local-dir:{model}", None
    known = {name.lower(): name for name in open_clip.list_models()}
    # OpenAI writes ViT-B/32 for ViT-B-32.
    typed, *rest = re.split("[:/]", re.sub(r"^(ViT-\w)/", r"\1-", model), maxsplit=1)
    if not (name := known.get(typed.lower())):
        raise UserError(
            f"open_clip has no model {typed!r}; the nearest is {nearest(typed, known.values())}. "
            "--model takes ARCHITECTURE:WEIGHTS, hf-hub:OWNER/NAME or a local folder."
        )
    tags = open_clip.list_pretrained_tags_by_model(name)
    tag = rest[0] if rest else tags[0] if len(tags) == 1 else "openai"
    if not (config := open_clip.get_pretrained_cfg(name, tag)) and not Path(tag).is_file():
        raise UserError(
            f"{name} has no weights {tag!r}. Write --model {name}:WEIGHTS, "
            f"with a weights file{' or one of ' if tags else ''}{listing(tags, 20)}."
        )
    # With the other activation these weights would load, and give wrong vectors.
    if config.get("quick_gelu") and f"{name}-quickgelu".lower() in known:
        name += "-quickgelu"
    return name, tag


def both_towers(model: str) -> Any:
    return open_clip.create_model(*_resolve(model), force_custom_text=True, require_pretrained=True)


class ClipEncoder:
    def __init__(self, model: str) -> None:
        name, weights = _resolve(model)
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
