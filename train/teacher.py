"""The teacher: a moving average of the student that labels the target images."""

from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor

from copt_uda.models.encoder import BATCH_NORM
from copt_uda.models.network import Network
from copt_uda.precision import widen

from .batch import PADDING, USED
from .config import TeacherConfig

MOST_TIMES_RARER = 200
"""Balancing treats no class as rarer than this, so that one with a few stray pixels cannot flood the labels."""


class PseudoLabels(NamedTuple):
    labels: Tensor
    weights: Tensor
    """The quality, or 0 in the margins. Unconfident pixels count like the rest."""
    quality: Tensor
    """The share of confident pixels in the batch, margins included."""


def teacher_share(step: int, decay: float) -> float:
    """How much of itself the teacher keeps at the start of `step`."""
    return min(1 - 1 / (step + 1), decay)


def rarity(class_pixels: Tensor) -> Tensor:
    """The logarithm of how many times rarer each class is than the commonest. 0 for one that never occurs."""
    times = (class_pixels.max() / class_pixels).clamp_max(MOST_TIMES_RARER)
    return torch.where(class_pixels > 0, times.log(), 0)


class Teacher:
    def __init__(self, student: Network, config: TeacherConfig, class_pixels: Tensor | None = None):
        """`class_pixels` are each class's pixels in the source labels, which `config.balance` goes by."""
        self.config = config
        self.offsets: Tensor | None = None
        if config.balance:
            assert class_pixels is not None
            self.offsets = (config.balance * rarity(class_pixels)).to(student.mean.device).view(-1, 1, 1)
        self.network = deepcopy(student).requires_grad_(False).eval()
        for module, students in zip(self.network.modules(), student.modules(), strict=True):
            if isinstance(module, BATCH_NORM):
                module.training = students.training  # batch statistics where the student has them, but no dropout
        pairs = zip(self.network.parameters(), student.parameters(), strict=True)
        trained = [(own, other) for own, other in pairs if other.requires_grad]
        self.own: list[Tensor] = [own for own, _ in trained]
        self.followed: list[Tensor] = [other for _, other in trained]

    @torch.no_grad()
    def follow(self, step: int) -> None:
        """Move the parameters, but not the batch-norm buffers, towards the student's."""
        assert self.config.decay is not None
        torch._foreach_lerp_(self.own, self.followed, 1 - teacher_share(step, self.config.decay))

    @torch.no_grad()
    def label(self, images: Tensor, pixels: Tensor) -> PseudoLabels:
        probabilities = self.probabilities(images)
        if self.config.mirror:
            probabilities.add_(self.probabilities(images.flip(3)).flip(3)).mul_(0.5)
        confidence, labels = probabilities.max(1)
        inside = pixels != PADDING
        confident = ((confidence >= self.config.threshold) & inside).sum()
        quality = confident.to(confidence.dtype) / inside.sum()
        return PseudoLabels(labels, quality * (pixels == USED), quality)

    def probabilities(self, images: Tensor) -> Tensor:
        logits = widen(self.network.predict(images))
        return (logits if self.offsets is None else logits + self.offsets).softmax(1)
