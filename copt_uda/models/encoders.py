"""The table of encoders. A name that it lacks is one of timm's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import torch

from ..errors import UserError
from . import layouts, mit
from .encoder import Encoder
from .state import State


@dataclass(frozen=True)
class EncoderSpec:
    family: Literal["mit", "vit", "timm"]  # a "vit" is a plain vision transformer
    model: str  # its name within the family
    weights: str | None = None  # on the hub; None leaves the choice to timm
    layout: Callable[[State], State] | None = None  # renames a weights file's tensors; None leaves that to timm
    drop_path: float = 0.0
    antialias: bool = True  # when position embeddings are resized

    def build(self, drop_path: float = 0, scale: float = 1, **options: Any) -> Encoder:
        """With random weights, unless `options`, which go to `timm.create_model`, say otherwise."""
        if scale != 1 and self.family != "vit":
            raise UserError(f"Only plain vision transformers are rescaled. Set model.input_scale=1 for {self.model}.")
        if self.family == "mit":
            return mit.MiT(self.model, drop_path)
        from .timm_encoder import build_timm  # timm takes seconds to import

        return build_timm(self.model, self.family == "vit", drop_path, scale, self.antialias, **options)


ENCODERS = {
    name: EncoderSpec("mit", name, f"nvidia/{name}", layouts.mit_state, drop_path=0.1) for name in mit.VARIANTS
} | {
    f"dinov2-{size}": EncoderSpec(
        "vit", f"vit_{size}_patch14_dinov2", f"facebook/dinov2-{size}", layouts.dinov2_state, antialias=False
    )
    for size in ("small", "base", "large")
}


def encoder_name(typed: str) -> str:
    """An encoder's name without its hub owner: `nvidia/mit-b5` is `mit-b5`."""
    name = typed.lower().removeprefix("nvidia/").removeprefix("facebook/").removeprefix("timm/")
    return name.replace("_", "-") if name.replace("_", "-") in ENCODERS else name


def encoder_spec(typed: str) -> EncoderSpec:
    if (name := encoder_name(typed)) in ENCODERS:
        return ENCODERS[name]
    from .timm_encoder import is_plain_vit

    return EncoderSpec("vit" if is_plain_vit(name) else "timm", name)


@cache
def outline(typed: str) -> Encoder:
    """The encoder with shapes but no weights: cheap to ask for its `strides`, `layers()` or `mixes_samples()`."""
    with torch.device("meta"):
        return encoder_spec(typed).build()
