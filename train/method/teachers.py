"""Teachers give class probabilities for target pixels, and the pseudo-labels follow from those."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from copt_uda.models.encoder import BATCH_NORM
from copt_uda.models.network import Network
from copt_uda.precision import widen

from ..data.sampling.batch import PADDING, USED
from .weights import frozen_copy


class Teacher(ABC):
    @abstractmethod
    def probabilities(self, images: Tensor) -> Tensor:
        """N×K×H×W, for normalised images."""

    @abstractmethod
    def update(self, steps_done: int) -> None:
        """Called before each step of the teacher's phase, with the number of that phase's steps so far."""


def teacher_share(step: int, decay: float) -> float:
    """How much of itself the moving average keeps at the start of `step`."""
    return min(1 - 1 / (step + 1), decay)


class MovingAverage(Teacher):
    """A copy of the student whose parameters, but not its batch-norm statistics, trail the student's."""

    def __init__(self, student: Network, decay: float):
        self.network, self.decay = frozen_copy(student), decay
        for module, original in zip(self.network.modules(), student.modules(), strict=True):
            if isinstance(module, BATCH_NORM):
                module.training = original.training  # batch statistics where the student has them, but no dropout
        self.averages: list[Tensor] = []
        self.followed: list[Tensor] = []
        for average, parameter in zip(self.network.parameters(), student.parameters(), strict=True):
            if parameter.requires_grad:
                self.averages.append(average)
                self.followed.append(parameter)

    def probabilities(self, images: Tensor) -> Tensor:
        return widen(self.network.predict(images)).softmax(1)

    @torch.no_grad()
    def update(self, steps_done: int) -> None:
        torch._foreach_lerp_(self.averages, self.followed, 1 - teacher_share(steps_done, self.decay))


class Mirrored(Teacher):
    """The mean of another teacher's answers for the images and for their mirror images."""

    def __init__(self, teacher: Teacher):
        self.teacher = teacher

    def probabilities(self, images: Tensor) -> Tensor:
        return self.teacher.probabilities(images).add_(self.teacher.probabilities(images.flip(3)).flip(3)).mul_(0.5)

    def update(self, steps_done: int) -> None:
        self.teacher.update(steps_done)


class PseudoLabels(NamedTuple):
    labels: Tensor
    weights: Tensor
    """Each pixel's weight: the quality, or 0 in the margins. Unconfident pixels count like the rest."""
    quality: Tensor
    """The share of confident pixels in the batch, margins included."""


def pseudo_labels(probabilities: Tensor, target_pixels: Tensor, threshold: float) -> PseudoLabels:
    confidence, labels = probabilities.max(1)
    inside = target_pixels != PADDING
    confident = ((confidence >= threshold) & inside).sum()
    quality = confident.to(confidence.dtype) / inside.sum().clamp_min(1)
    return PseudoLabels(labels, quality * (target_pixels == USED), quality)
