"""An encoder under a head: all that the trainer and the predictor know about a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .encoder import Encoder
from .layers import resize


class Output(NamedTuple):
    """The result of a training pass."""

    logits: Tensor
    """For the whole image, at a lower resolution."""
    features: Tensor
    """The encoder's last map, as `last_features` gives it."""
    detail: Tensor | None = None
    """In a network with a detail crop, the logits of that crop alone."""


class Network(nn.Module):
    detail_size: int | None = None
    """The side of the detail crop, if there is one."""
    smallest_side = 32
    side_multiple = 1
    """`predict` pads images to these two."""

    mean: Tensor
    std: Tensor

    def __init__(self, encoder: Encoder, head: nn.Module):
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.register_buffer("mean", torch.tensor(encoder.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(encoder.std).view(3, 1, 1), persistent=False)

    def normalise(self, images: Tensor) -> Tensor:
        """RGB images on the 0 to 255 scale, as the network takes them."""
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def draw_corner(self, rng: np.random.Generator, size: Sequence[int]) -> tuple[int, int]:
        """The random choice that a training pass needs: where its detail crop begins."""
        return 0, 0

    def forward(self, images: Tensor, corner: Tensor) -> Output:
        """The training pass."""
        features = self.encoder(images)
        return Output(self.head(features), features[-1])

    def predict(self, images: Tensor) -> Tensor:
        """Logits at the images' own size, whatever that is."""
        h, w = images.shape[2:]
        rows, columns = (max(side + -side % self.side_multiple, self.smallest_side) for side in (h, w))
        fits = not torch.compiler.is_exporting() and (rows, columns) == (h, w)  # an exported graph may get any size
        padded = images if fits else F.pad(images, (0, columns - w, 0, rows - h))
        return resize(self.coarse_logits(padded), (rows, columns))[:, :, :h, :w]

    def predict_with_features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """`predict` and `last_features` of training crops, from one pass of the encoder."""
        output = self(crops, None)
        return resize(output.logits, crops.shape[2:]), output.features

    def coarse_logits(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(images))
        return logits

    def context(self, images: Tensor) -> Tensor:
        """The view of the whole image that the encoder gets."""
        return images

    def last_features(self, images: Tensor, encoder: Encoder) -> Tensor:
        """The last map of `encoder`, which is this network's or one like it, on that view."""
        features: list[Tensor] = encoder(self.context(images))
        return features[-1]

    def units(self) -> list[nn.Module]:
        return [*self.encoder.units(), self.head]
