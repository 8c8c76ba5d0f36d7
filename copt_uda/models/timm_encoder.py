"""Any timm model as an encoder."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from ..errors import UserError, first_line, nearest
from .encoder import Encoder
from .layers import resize, to_maps
from .vit import ViT


def is_plain_vit(name: str) -> bool:
    if ":" in name or not timm.is_model(name):
        raise UserError(
            f"There is no encoder called {name!r}. The choices are mit-b0 to mit-b5, dinov2-small, -base "
            f"and -large, and timm's models, of which the nearest is {nearest(name, timm.list_models())}."
        )
    return timm.models.is_model_in_modules(name, ["vision_transformer", "deit", "eva"])


def build_timm(name: str, plain: bool, drop_path: float, scale: float, antialias: bool, **options: Any) -> Encoder:
    options |= {"drop_path_rate": drop_path} if drop_path else {}
    try:
        with torch.device("meta"):
            shell: Any = timm.create_model(name, features_only=not plain)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"timm gives no feature maps for {name}: {first_line(error)} Choose another encoder.") from None
    if plain:
        encoder: Encoder = ViT(
            timm.create_model(name, num_classes=0, dynamic_img_size=True, **options), scale, antialias
        )
    else:
        encoder = TimmEncoder(name, shell.feature_info, **options)
    encoder.mean, encoder.std = (tuple(round(255 * x, 6) for x in shell.pretrained_cfg[k]) for k in ("mean", "std"))
    return encoder


class TimmEncoder(Encoder):
    """The last feature map of each stride from 4 up."""

    body: Any

    def __init__(self, name: str, maps: Any, **options: Any):
        super().__init__()
        by_stride = {stride: i for i, stride in zip(maps.out_indices, maps.reduction(), strict=True) if stride >= 4}
        try:
            self.body = timm.create_model(name, features_only=True, out_indices=[*by_stride.values()], **options)
        except TypeError:
            if "drop_path_rate" not in options:
                raise
            raise UserError(f"{name} has no stochastic depth. Set model.drop_path=0.") from None
        self.widths = tuple(self.body.feature_info.channels())
        self.strides = tuple(by_stride)
        if self.body.pretrained_cfg.get("fixed_input_size"):
            self.fixed_side = self.body.pretrained_cfg["input_size"][-1]
        self.gives_pixels = "NHWC" in str(getattr(self.body, "output_fmt", ""))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body(resize(images, [self.fixed_side] * 2) if self.fixed_side else images)
        return [to_maps(pixels) for pixels in maps] if self.gives_pixels else list(maps)

    def units(self) -> list[nn.Module]:
        blocks = dict(self.body.named_modules()).get("model.blocks") if len(self.strides) == 1 else None
        return list(blocks) if blocks else _stages(self.body)


def _stages(body: nn.Module) -> list[nn.Module]:
    """The parts that are made of several layers. Where there is just one, such as `stages`, its parts."""
    parts = [part for part in body.children() if any("." in name for name, _ in part.named_parameters())]
    return (_stages(parts[0]) or parts) if len(parts) == 1 else parts
