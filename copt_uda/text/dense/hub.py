"""Fetching text and image-text models. open_clip takes seconds to import, so that waits until it is used."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ...errors import UserError, first_line, listing, nearest
from ...models.state import Unfilled


def resolve_clip(model: str) -> tuple[str, str | None]:
    """The architecture and weights that `--model` names."""
    import open_clip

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
    import open_clip

    with Unfilled():
        return open_clip.create_model(*resolve_clip(model), force_custom_text=True, require_pretrained=True)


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
        raise UserError(
            f"Cannot load the model {model}: {first_line(error).rstrip('.')}. Check the name and the network, or give "
            f"{option} a local folder. If the model is gated, accept its terms on Hugging Face and set HF_TOKEN."
        ) from None
