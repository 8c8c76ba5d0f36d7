"""One training step: the passes of its phase, then the optimiser.

Shapes are static and nothing is read from the device, so the host can run ahead of a GPU.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from copt_uda.models.network import Network
from copt_uda.precision import true_float32

from ..config.plan import Plan
from ..data.sampling.batch import Batch
from .optimizer import build_optimizer, rate_factor, set_rates
from .phases import Phase
from .processes import average_gradients
from .teachers import PseudoLabels, pseudo_labels
from .weights import LowPrecisionWeights

SOUND_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""All but cuDNN's, which before version 9.15.1 is reported to give NaN gradients at some sequence lengths."""


class Outcome(NamedTuple):
    losses: dict[str, Tensor]
    """Each term with its weight applied, so their sum is the objective."""
    pseudo: PseudoLabels | None
    views: dict[str, Tensor]
    """The normalised images that the teacher and each pass saw."""


class AdaptationStep:
    def __init__(self, plan: Plan, student: Network, phases: list[Phase], parts: dict[str, nn.Module]):
        """`parts` are the other modules that the phases use, by their names in a checkpoint."""
        self.plan, self.student, self.phases, self.parts = plan, student, phases, parts
        self.device = student.mean.device
        self.optimizer = build_optimizer(student, plan.optimizer)
        self.finite = torch.ones((), dtype=torch.bool, device=self.device)
        self.dtype: torch.dtype = getattr(torch, plan.runtime.precision)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        """With the fused optimiser, it skips a step that overflowed without reading from the device."""
        self.weights = LowPrecisionWeights([student, *parts.values()], self.dtype)
        self.gradients: Callable[[Phase, Batch], Outcome] = self.compute_gradients

    def __call__(self, step: int, batch: Batch) -> Outcome:
        phase = next(phase for phase in self.phases if step in phase.steps)
        steps_done = step - phase.steps.start
        set_rates(self.optimizer, phase.rate * rate_factor(steps_done, len(phase.steps), self.plan.optimizer))
        if phase.teacher:
            phase.teacher.update(steps_done)
        with true_float32(), _tuned_convolutions(), sdpa_kernel(SOUND_ATTENTION):
            outcome = self.gradients(phase, batch)
        average_gradients(self.student)
        self.finite &= torch.stack(list(outcome.losses.values())).isfinite().all()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return outcome

    def compute_gradients(self, phase: Phase, batch: Batch) -> Outcome:
        batch = self._normalised(batch)
        losses: dict[str, Tensor] = {}
        pseudo, views = None, {}
        self.optimizer.zero_grad()
        with self.weights.in_use():
            if phase.teacher:
                with torch.no_grad(), self._autocast():
                    probabilities = phase.teacher.probabilities(batch.images.target)
                pseudo = pseudo_labels(probabilities, batch.images.target_pixels, self.plan.teacher.threshold)
                views["target"] = batch.images.target
                del probabilities
            for one_pass in phase.passes:
                view = one_pass.view(batch, pseudo)
                with self._autocast():
                    terms = one_pass.losses(view, self.student(view.images, view.corner))
                self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
                self.weights.collect_gradients()
                losses |= {name: term.detach() for name, term in terms.items()}
                views[one_pass.name] = view.images
        return Outcome(losses, pseudo, views)

    def _normalised(self, batch: Batch) -> Batch:
        images, normalise = batch.images, self.student.normalise
        if not images.source.is_floating_point():
            images = images._replace(source=normalise(images.source), target=normalise(images.target))
        return batch._replace(images=images._replace(labels=images.labels.long()))

    def _autocast(self) -> AbstractContextManager[object]:
        if self.dtype == torch.float32:
            return nullcontext()
        return torch.autocast(self.device.type, self.dtype, cache_enabled=False)


@contextmanager
def _tuned_convolutions() -> Iterator[None]:
    """cuDNN times its kernels once for each shape, which pays here and not on validation images of many sizes."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark
    cudnn.benchmark = before or not (cudnn.deterministic or torch.are_deterministic_algorithms_enabled())
    try:
        yield
    finally:
        cudnn.benchmark = before
