"""Layers and tensor operations that the models share. Maps are N×C×H×W, stored channels-last."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..precision import no_autocast, widen


def resize(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear, with half-pixel centres and no antialiasing."""
    resized: Tensor = F.interpolate(maps, size=tuple(size), mode="bilinear", align_corners=False)
    return resized.to(maps.dtype)


def to_pixels(maps: Tensor) -> Tensor:
    """N×C×H×W as N×H×W×C."""
    return maps.permute(0, 2, 3, 1)


def to_maps(pixels: Tensor) -> Tensor:
    """N×H×W×C as N×C×H×W."""
    return pixels.permute(0, 3, 1, 2)


class Residual(nn.Module):
    """A residual sum with stochastic depth: in training each sample loses the branch at `drop_rate`."""

    def __init__(self, drop_rate: float):
        super().__init__()
        self.drops = drop_rate > 0
        # As a tensor, so that blocks which differ only in their rate are compiled once.
        self.keep = nn.Buffer(torch.tensor(1 - drop_rate), persistent=False)

    def forward(self, trunk: Tensor, branch: Tensor) -> Tensor:
        if not (self.training and self.drops):
            return trunk + branch
        kept = torch.rand(len(trunk), *[1] * (trunk.ndim - 1), device=trunk.device) < self.keep
        return torch.addcmul(trunk, branch, kept / self.keep)


class ConvNormReLU(nn.Module):
    def __init__(self, conv: nn.Conv2d):
        super().__init__()
        self.conv = conv
        self.bn = nn.BatchNorm2d(conv.out_channels)
        nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")

    @classmethod
    def pointwise(cls, inputs: int, outputs: int) -> "ConvNormReLU":
        return cls(nn.Conv2d(inputs, outputs, 1, bias=False))

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu_(self.bn(self.conv(maps)))

    def fuse(self, levels: Sequence[Tensor]) -> Tensor:
        """A 1×1 `forward` on the levels, resized to the first and concatenated.

        The convolution commutes with resizing, so each level is convolved while it is still small.
        """
        weights = self.conv.weight.flatten(1).chunk(len(levels), dim=1)
        total, *rest = (to_maps(F.linear(to_pixels(x), w)) for x, w in zip(levels, weights, strict=True))
        for level in rest:
            total = total + resize(level, total.shape[2:])
        return F.relu_(self.bn(total))


class Classifier(nn.Conv2d):
    """Channel dropout, then a 1×1 convolution to logits, which mixed precision leaves in float32."""

    def __init__(self, width: int, classes: int, dropout: float):
        super().__init__(width, classes, 1)
        self.dropout = dropout
        assert self.bias is not None
        nn.init.normal_(self.weight, std=0.01)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        with no_autocast(input.device):
            return super().forward(F.dropout2d(widen(input), self.dropout, self.training))
