"""One step of adaptation: MIC's self-training, and the CoPT loss on its source pass.

Shapes are static and nothing is read from the device, so the host can run ahead of a GPU.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from copt_uda.loss import CoPTLoss
from copt_uda.models.encoder import Encoder
from copt_uda.models.network import Network, Output
from copt_uda.precision import true_float32

from ..config.plan import Plan
from ..data.sampling.batch import Batch, CameraDraws, Colours, Draws, Images
from . import augment
from .losses import cells_filled, feature_distance, segmentation_loss
from .optimizer import build_optimizer, phased_factor, set_rates
from .processes import average_over_processes
from .teacher import PseudoLabels, Teacher
from .weights import CastWeights, GradientSums

SOURCE, MIX, MASKED = range(3)


class Outcome(NamedTuple):
    losses: dict[str, Tensor]
    """Each term with its weight applied, so their sum is the objective."""
    pseudo: PseudoLabels | None
    views: dict[str, Tensor]
    """The normalised images that each pass saw."""


class AdaptationStep:
    def __init__(
        self,
        plan: Plan,
        student: Network,
        reference: Encoder | None = None,
        distance_classes: Tensor | None = None,
        copt: CoPTLoss | None = None,
    ):
        """`reference` is the frozen pretrained encoder of the feature distance."""
        self.plan = plan
        self.student = student.train()
        self.reference = reference
        self.distance_classes = distance_classes
        self.copt = copt
        self.teacher = Teacher(student, plan.teacher, plan.data.flip) if plan.uses_teacher else None
        self.optimizer = build_optimizer(student, plan.optimizer)
        self.finite = torch.ones((), dtype=torch.bool, device=student.mean.device)
        self.dtype: torch.dtype = getattr(torch, plan.runtime.precision)
        self.scaler = torch.amp.GradScaler(self.finite.device.type, enabled=self.dtype == torch.float16)
        """With the fused optimiser, it skips a step that overflowed without reading from the device."""
        networks = [student, self.teacher and self.teacher.network, reference]
        self.weights = CastWeights([network for network in networks if network], self.dtype)
        self.sums = GradientSums([p for p in student.parameters() if p.requires_grad], self.weights)
        self.gradients: Callable[[Batch], Outcome] = self.compute_gradients

    def __call__(self, step: int, batch: Batch) -> Outcome:
        set_rates(self.optimizer, phased_factor(step, self.plan))
        if self.teacher and self.plan.adapts_at(step):
            self.teacher.follow(step - self.plan.opening_steps)
        with true_float32(), _tuned_convolutions():
            outcome = self.gradients(batch)
        average_over_processes(self.sums.buffer)
        self.finite &= torch.stack(list(outcome.losses.values())).isfinite().all()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return outcome

    def compute_gradients(self, batch: Batch) -> Outcome:
        teacher = self.teacher if len(batch.images.target) else None
        self.weights.refresh([*self.sums.parameters, *(teacher.own if teacher else ())])
        self.sums.clear()
        with self.weights.in_use():
            outcome = self._passes(self._normalised(batch.images), batch.draws, teacher)
        self.sums.hand_over()
        return outcome

    def _passes(self, images: Images, draws: Draws, teacher: Teacher | None) -> Outcome:
        views = {"source": images.source}
        if self.plan.colour.source:
            views["source"] = self._recolour(images.source, draws.source_colour)
        losses = self._source_pass(views["source"], images.labels, draws)
        if teacher is None:
            return Outcome(losses, None, views)

        with self._autocast():
            pseudo = teacher.label(images.target, images.target_pixels)
        views["target"] = images.target
        if self.plan.uses_mix:
            views["mixed"], labels, weights = self._mix(images, pseudo, draws)
            losses["mix"] = self._pass(MIX, views["mixed"], labels, weights, draws, self.plan.mix.weight)
        if self.plan.uses_masking:
            views["masked"], labels, weights = self._mask(images, pseudo, draws)
            losses["masked"] = self._pass(MASKED, views["masked"], labels, weights, draws, self.plan.masking.weight)
        return Outcome(losses, pseudo, views)

    def _source_pass(self, images: Tensor, labels: Tensor, draws: Draws) -> dict[str, Tensor]:
        """Cross-entropy, feature distance and the CoPT loss, with one backward pass for them all."""
        output, loss = self._segment(images, labels, None, draws.corners[SOURCE])
        terms = {"source": loss}
        if self.reference is not None and self.distance_classes is not None:
            settings = self.plan.feature_distance
            with torch.no_grad(), self._autocast():
                pretrained = self.student.last_features(images, self.reference)
            cells = cells_filled(labels, self.distance_classes, pretrained.shape[2:], settings.min_share)
            terms["feature_distance"] = settings.weight * feature_distance(output.features, pretrained, cells)
        if self.copt is not None:
            terms["copt"] = self.plan.copt.weight * self.copt(output.features, labels)
        self._backward(torch.stack(list(terms.values())).sum())
        return {name: term.detach() for name, term in terms.items()}

    def _mix(self, images: Images, pseudo: PseudoLabels, draws: Draws) -> tuple[Tensor, Tensor, Tensor]:
        """ClassMix: half of the source classes, pasted onto the target image."""
        pasted = augment.class_mask(images.labels, draws.mix_classes)
        mixed = self._recolour(torch.where(pasted[:, None], images.source, images.target), draws.mix_colour)
        return (
            mixed,
            torch.where(pasted, images.labels, pseudo.labels),
            torch.where(pasted, 1, pseudo.weights),
        )

    def _mask(self, images: Images, pseudo: PseudoLabels, draws: Draws) -> tuple[Tensor, Tensor, Tensor]:
        """Masked consistency: the labels of whole images, to be found with most of their blocks hidden."""
        if self.plan.masking.mode == "target":
            whole = self._recolour(images.target, draws.masked_colour)
            labels, weights = pseudo.labels, pseudo.weights
        else:
            half = len(images.source) // 2
            whole = torch.cat([images.source[:half], images.target[:half]])
            labels = torch.cat([images.labels[:half], pseudo.labels[:half]])
            weights = torch.cat([torch.ones_like(pseudo.weights[:half]), pseudo.weights[:half]])
        if self.plan.masking.zoom > 1:
            whole = augment.view(whole, draws.masked_view, "bilinear").contiguous(memory_format=torch.channels_last)
            seen = augment.view(torch.stack([labels.to(weights.dtype), weights], 1), draws.masked_view, "nearest")
            labels, weights = seen[:, 0].long(), seen[:, 1]
        return augment.hide_blocks(whole, draws.keep_blocks), labels, weights

    def _pass(self, which: int, images: Tensor, labels: Tensor, weights: Tensor, draws: Draws, factor: float) -> Tensor:
        loss = factor * self._segment(images, labels, weights, draws.corners[which])[1]
        self._backward(loss)
        return loss.detach()

    def _backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()
        self.sums.add_pass()

    def _segment(self, images: Tensor, labels: Tensor, weights: Tensor | None, corner: Tensor) -> tuple[Output, Tensor]:
        with self._autocast():
            output: Output = self.student(images, corner)
        return output, segmentation_loss(
            output, labels, weights, corner, self.student.detail_size, self.plan.dice.weight
        )

    def _normalised(self, images: Images) -> Images:
        if not images.source.is_floating_point():
            normalise = self.student.normalise
            images = images._replace(source=normalise(images.source), target=normalise(images.target))
        return images._replace(labels=images.labels.long())

    def _recolour(self, images: Tensor, draws: Colours) -> Tensor:
        if isinstance(draws, CameraDraws):
            images = augment.camera(images, draws, self.student.mean, self.student.std)
        elif self.plan.colour.jitter_probability:
            images = augment.jitter(images, draws, self.student.mean, self.student.std)
        return augment.blur(images, draws.sigma) if self.plan.colour.blur_probability else images

    def _autocast(self) -> AbstractContextManager[object]:
        if self.dtype == torch.float32:
            return nullcontext()
        return torch.autocast(self.finite.device.type, self.dtype, cache_enabled=False)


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
