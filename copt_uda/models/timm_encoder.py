"""Any timm model that yields a feature pyramid, as an encoder."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from ..errors import UserError, first_line, nearest
from .encoder import Encoder
from .layers import resize, to_maps

_PYRAMID = "Choose one that is, such as resnet18.a1_in1k or convnext_tiny, or mit-b0 or dinov2-small."


class TimmEncoder(Encoder):
    body: Any

    def __init__(self, name: str, drop_path: float, **options: Any):
        """`options` go to `timm.create_model`; the weights are random unless they say otherwise."""
        super().__init__()
        if ":" in name or not timm.is_model(name):
            raise UserError(
                f"There is no encoder called {name!r}. The choices are mit-b0 to mit-b5, dinov2-small, -base "
                f"and -large, and timm's models, of which the nearest is {nearest(name, timm.list_models())}."
            )
        if drop_path:
            options["drop_path_rate"] = drop_path
        try:
            with torch.device("meta"):
                shell: Any = timm.create_model(name, features_only=True)
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"timm cannot make {name} a feature pyramid: {first_line(error)} {_PYRAMID}") from None
        by_stride = {stride: i for i, stride in enumerate(shell.feature_info.reduction()) if stride >= 4}
        if len(by_stride) < 2:
            raise UserError(f"{name} is not a feature pyramid: its maps all have one size. {_PYRAMID}")
        indices = [shell.feature_info.out_indices[i] for i in by_stride.values()]
        try:
            self.body = timm.create_model(name, features_only=True, out_indices=indices, **options)
        except TypeError:
            if not drop_path:
                raise
            raise UserError(f"{name} has no stochastic depth. Set model.drop_path=0.") from None
        self.widths = tuple(self.body.feature_info.channels())
        self.strides = tuple(by_stride)
        self.mean = tuple(round(255 * value, 6) for value in self.body.pretrained_cfg["mean"])
        self.std = tuple(round(255 * value, 6) for value in self.body.pretrained_cfg["std"])
        if self.body.pretrained_cfg.get("fixed_input_size"):
            self.fixed_side = self.body.pretrained_cfg["input_size"][-1]
        self.gives_pixels = "NHWC" in str(getattr(self.body, "output_fmt", ""))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body(resize(images, [self.fixed_side] * 2) if self.fixed_side else images)
        return [to_maps(pixels) for pixels in maps] if self.gives_pixels else list(maps)

    def units(self) -> list[nn.Module]:
        return _stages(self.body)


def _stages(body: nn.Module) -> list[nn.Module]:
    """The parts that are made of several layers. Where there is just one, such as `stages`, its parts."""
    parts = [part for part in body.children() if any("." in name for name, _ in part.named_parameters())]
    return (_stages(parts[0]) or parts) if len(parts) == 1 else parts
