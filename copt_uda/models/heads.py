"""Decoder heads: from an encoder's feature maps to logits."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .dilated import DilatedDepthwise
from .layers import Classifier, ConvNormReLU, resize, to_maps, to_pixels
from .winograd import Winograd3x3

DILATIONS = (6, 12, 18)


class LevelEmbeddings(nn.ModuleList):
    """A per-pixel linear map from each feature map to one width."""

    def __init__(self, inputs: Sequence[int], width: int):
        super().__init__(nn.Linear(channels, width) for channels in inputs)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [to_maps(linear(to_pixels(maps))) for linear, maps in zip(self, features, strict=True)]


class SeparableBranch(nn.Module):
    def __init__(self, inputs: int, width: int, dilation: int):
        super().__init__()
        self.depthwise = ConvNormReLU(DilatedDepthwise(inputs, dilation))
        self.pointwise = ConvNormReLU.pointwise(inputs, width)

    def forward(self, maps: Tensor) -> Tensor:
        result: Tensor = self.pointwise(self.depthwise(maps))
        return result


class DAFormerHead(nn.Module):
    """Context-aware fusion of a feature pyramid (Hoyer et al., 2022), at the size of its finest map."""

    def __init__(self, inputs: Sequence[int], width: int, classes: int, dropout: float):
        super().__init__()
        stacked = len(inputs) * width
        self.embed = LevelEmbeddings(inputs, width)
        self.plain = ConvNormReLU.pointwise(stacked, width)
        self.dilated = nn.ModuleList(SeparableBranch(stacked, width, dilation) for dilation in DILATIONS)
        self.bottleneck = ConvNormReLU(Winograd3x3((1 + len(DILATIONS)) * width, width))
        self.classifier = Classifier(width, classes, dropout)

    def forward(self, features: Sequence[Tensor], classify: bool = True) -> Tensor:
        finest, *coarser = levels = self.embed(features)
        stacked = torch.cat([finest, *(resize(level, finest.shape[2:]) for level in coarser)], dim=1)
        branches = [self.plain.fuse(levels), *(branch(stacked) for branch in self.dilated)]
        decoded: Tensor = self.bottleneck(torch.cat(branches, dim=1))
        return self.classifier(decoded) if classify else decoded


class ScaleAttention(nn.Module):
    """HRDA's trust in the detail prediction, from 0 to 1 for each class and pixel."""

    def __init__(self, inputs: Sequence[int], width: int, classes: int, dropout: float):
        super().__init__()
        self.embed = LevelEmbeddings(inputs, width)
        self.plain = ConvNormReLU.pointwise(len(inputs) * width, width)
        self.classifier = Classifier(width, classes, dropout)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return torch.sigmoid(self.classifier(self.plain.fuse(self.embed(features))))


class UpsamplingHead(nn.Module):
    """VFM-UDA's light head (Englert et al., 2024): the last feature map, enlarged four times."""

    def __init__(self, inputs: Sequence[int], width: int, classes: int, dropout: float):
        super().__init__()
        self.up1 = nn.ConvTranspose2d(inputs[-1], width, 2, stride=2)
        self.up2 = nn.ConvTranspose2d(width, width, 2, stride=2)
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.norm = nn.LayerNorm(width)
        self.classifier = Classifier(width, classes, dropout)

    def forward(self, features: Sequence[Tensor], classify: bool = True) -> Tensor:
        maps = self.conv(F.gelu(self.up2(F.gelu(self.up1(features[-1])))))
        decoded = to_maps(self.norm(to_pixels(maps)))
        return self.classifier(decoded) if classify else decoded
