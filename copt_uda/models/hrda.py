"""HRDA (Hoyer et al., 2022): a half-size view for context, fused with full-size crops for detail."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from .encoder import Encoder
from .layers import resize
from .network import Network, Output
from .windows import average_windows, crop_at, in_batches, place_at, window_starts

DETAIL_STRIDE = 4
CONTEXT_STRIDE = 8
"""Input pixels for each pixel of the logits."""


class HRDA(Network):
    detail_size: int
    smallest_side = 64
    side_multiple = CONTEXT_STRIDE

    def __init__(self, encoder: Encoder, head: nn.Module, attention: nn.Module, detail_size: int):
        super().__init__(encoder, head)
        self.attention = attention
        self.detail_size = detail_size
        self.encodes_together = not encoder.mixes_samples()

    def draw_corner(self, rng: np.random.Generator, size: Sequence[int]) -> tuple[int, int]:
        # As published, the very last offset is never drawn.
        choices = [max((side - self.detail_size + 1) // CONTEXT_STRIDE, 1) for side in size]
        y, x = CONTEXT_STRIDE * rng.integers(choices)
        return int(y), int(x)

    def context(self, images: Tensor) -> Tensor:
        return resize(images, [side // 2 for side in images.shape[2:]])

    def forward(self, images: Tensor, corner: Tensor) -> Output:
        features, crop_features = self._encode(self.context(images), crop_at(images, corner, self.detail_size))
        # The head's two calls stay apart, and in this order: each has its own batch-norm statistics.
        context, detail = self.head(features), self.head(crop_features)
        box = images.new_ones([self.detail_size // CONTEXT_STRIDE] * 2)
        attention = self.attention(features) * place_at(box, corner // CONTEXT_STRIDE, context.shape[2:])
        placed = place_at(detail, corner // DETAIL_STRIDE, [2 * side for side in context.shape[2:]])
        return Output(_fuse(context, placed, attention), features[-1], detail)

    def predict_with_features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        return self.predict(crops), self.last_features(crops, self.encoder)

    def coarse_logits(self, images: Tensor) -> Tensor:
        features = self.encoder(self.context(images))
        return _fuse(self.head(features), self.detail_logits(images), self.attention(features))

    def detail_logits(self, images: Tensor) -> Tensor:
        """The logits of windows that cover the images. Where batch norm goes by its batch, they are one batch."""

        def logits(crops: Tensor) -> Tensor:
            return self.head(self.encoder(crops))  # type: ignore[no-any-return]

        (h, w), side = images.shape[2:], self.detail_size
        corners = list(product(window_starts(h, side), window_starts(w, side)))
        crops = [images[:, :, y : y + side, x : x + side] for y, x in corners]
        together = any(norm.training for norm in self.head.modules())
        return average_windows(
            logits(torch.cat(crops)).split(len(images)) if together else in_batches(logits, crops, len(crops)),
            [(y // DETAIL_STRIDE, x // DETAIL_STRIDE) for y, x in corners],
            (h // DETAIL_STRIDE, w // DETAIL_STRIDE),
        )

    def units(self) -> list[nn.Module]:
        return [*super().units(), self.attention]

    def _encode(self, context: Tensor, crop: Tensor) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        crop = crop.contiguous(memory_format=torch.channels_last)
        if not self.encodes_together or context.shape != crop.shape:
            return self.encoder(context), self.encoder(crop)
        halves = [maps.chunk(2) for maps in self.encoder(torch.cat([context, crop]))]
        return [first for first, _ in halves], [second for _, second in halves]


def _fuse(context: Tensor, detail: Tensor, attention: Tensor) -> Tensor:
    size = detail.shape[2:]
    return resize((1 - attention) * context, size) + resize(attention, size) * detail
