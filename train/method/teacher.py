"""The teacher: a moving average of the student that labels the target images."""

from typing import NamedTuple

import torch
from torch import Tensor

from copt_uda.models.encoder import BATCH_NORM
from copt_uda.models.network import Network
from copt_uda.precision import widen

from ..config.plan import TeacherPlan
from ..data.sampling.batch import PADDING, USED
from .weights import frozen_copy


class PseudoLabels(NamedTuple):
    labels: Tensor
    weights: Tensor
    """The quality, or 0 in the margins. Unconfident pixels count like the rest."""
    quality: Tensor
    """The share of confident pixels in the batch, margins included."""


def teacher_share(step: int, decay: float) -> float:
    """How much of itself the teacher keeps at the start of `step`."""
    return min(1 - 1 / (step + 1), decay)


class Teacher:
    def __init__(self, student: Network, plan: TeacherPlan, flip: bool):
        self.plan, self.mirror = plan, plan.mirror and flip
        self.network = frozen_copy(student)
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
        torch._foreach_lerp_(self.own, self.followed, 1 - teacher_share(step, self.plan.decay))

    @torch.no_grad()
    def label(self, images: Tensor, pixels: Tensor) -> PseudoLabels:
        probabilities = self.probabilities(images)
        if self.mirror:
            probabilities.add_(self.probabilities(images.flip(3)).flip(3)).mul_(0.5)
        confidence, labels = probabilities.max(1)
        inside = pixels != PADDING
        confident = ((confidence >= self.plan.threshold) & inside).sum()
        quality = confident.to(confidence.dtype) / inside.sum().clamp_min(1)
        return PseudoLabels(labels, quality * (pixels == USED), quality)

    def probabilities(self, images: Tensor) -> Tensor:
        return widen(self.network.predict(images)).softmax(1)
