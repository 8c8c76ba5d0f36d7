"""A network with a shallow path at the image's own resolution, for what is thinner than the encoder's stride."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..precision import widen
from .encoder import Encoder
from .heads import DAFormerHead, UpsamplingHead
from .layers import resize, to_maps
from .network import Network, Output
from .vit import ViT

WIDTH = 32
DEPTHS = 4
"""A vision transformer gives the head this many maps, from evenly spaced blocks: early ones know more of edges."""


class GroupNorm(nn.GroupNorm):
    """It evens out each image's contrast, and needs no large batch. A CPU does it three times faster in float32."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(widen(input)).to(input.dtype)


def _layer(inputs: int, side: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, WIDTH, side, stride, 1, bias=False), GroupNorm(4, WIDTH), nn.ReLU(True))


class DetailPath(nn.Module):
    """It works at half size, with a logit for each of a position's four pixels, for a quarter of the cost."""

    def __init__(self, head_width: int, classes: int):
        super().__init__()
        self.stem = nn.Sequential(_layer(3, side=4, stride=2), _layer(WIDTH))
        self.lateral = nn.Conv2d(head_width, WIDTH, 1)
        self.join = _layer(WIDTH)
        self.classifier = nn.Conv2d(WIDTH, 4 * classes, 1)
        for parameter in self.classifier.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, decoded: Tensor) -> Tensor:
        maps = self.stem(images)
        maps = self.join(maps + resize(self.lateral(decoded), maps.shape[2:]))
        return F.pixel_shuffle(widen(self.classifier(maps)).contiguous(), 2)


class DetailedNetwork(Network):
    side_multiple = 2
    head: DAFormerHead | UpsamplingHead

    def __init__(self, encoder: Encoder, width: int, classes: int, dropout: float):
        if isinstance(encoder, ViT):
            super().__init__(encoder, UpsamplingHead([DEPTHS * encoder.widths[0]], width, classes, dropout))
        else:
            super().__init__(encoder, DAFormerHead(encoder.widths, width, classes, dropout))
        self.detail_path = DetailPath(width, classes)

    def forward(self, images: Tensor, corner: Tensor | None = None) -> Output:
        features, last = self._encode(images)
        decoded = self.head(features, classify=False)
        detail = self.detail_path(images, decoded)
        return Output(resize(self.head.classifier(decoded).contiguous(), detail.shape[2:]) + detail, last)

    def coarse_logits(self, images: Tensor) -> Tensor:
        return self.forward(images).logits

    def units(self) -> list[nn.Module]:
        return [*super().units(), self.detail_path]

    def _encode(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """The head's input, and the encoder's last map."""
        encoder = self.encoder
        if not isinstance(encoder, ViT):
            pyramid = encoder(images)
            return pyramid, pyramid[-1]
        tokens, blocks, maps = encoder.embed(images), len(encoder.units()), []
        for depth in range(DEPTHS):
            tokens = encoder.run(tokens, blocks * depth // DEPTHS, blocks * (depth + 1) // DEPTHS)
            if depth < DEPTHS - 1:
                patches = tokens.values[:, encoder.body.num_prefix_tokens :]
                maps.append(to_maps(F.layer_norm(patches, encoder.widths).unflatten(1, tokens.grid)))
        last = encoder.as_map(tokens)
        return [torch.cat([*maps, last], dim=1)], last
