"""The passes of a step. Each makes a view of the batch for the student, and loss terms of the student's answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from copt_uda.loss import CoPTLoss
from copt_uda.models.encoder import Encoder
from copt_uda.models.network import Network, Output

from ..config.plan import Plan
from ..data.sampling.batch import Batch, CameraDraws, Colours
from . import augment
from .losses import feature_distance, labelled_weights, positions_filled, segmentation_loss
from .teachers import PseudoLabels


class View(NamedTuple):
    images: Tensor
    labels: Tensor
    weights: Tensor | None
    """How much each pixel counts. None counts all in full."""
    corner: Tensor
    """Where HRDA's detail crop begins."""


@dataclass
class Pass(ABC):
    name: ClassVar[str]
    plan: Plan
    student: Network
    weight: float = 1.0

    @abstractmethod
    def view(self, batch: Batch, pseudo: PseudoLabels | None) -> View:
        """The batch's images are normalised. There are `pseudo` labels if the phase has a teacher."""

    def terms(self) -> list[str]:
        """The keys of `losses`."""
        return [self.name]

    def losses(self, view: View, output: Output) -> dict[str, Tensor]:
        """With their weights applied. One backward pass serves them all."""
        loss = segmentation_loss(
            output, view.labels, view.weights, view.corner, self.student.detail_size, self.plan.dice.weight
        )
        return {self.name: self.weight * loss}

    def recolour(self, images: Tensor, draws: Colours) -> Tensor:
        if isinstance(draws, CameraDraws):
            images = augment.camera(images, draws, self.student.mean, self.student.std)
        elif self.plan.colour.jitter_probability:
            images = augment.jitter(images, draws, self.student.mean, self.student.std)
        return augment.blur(images, draws.sigma) if self.plan.colour.blur_probability else images


class Reference(NamedTuple):
    """What the feature distance compares with."""

    encoder: Encoder
    """The pretrained one, frozen."""
    class_indices: Tensor


@dataclass
class Labelled(Pass):
    """The labelled images, with the feature distance and the CoPT loss on their features."""

    name = "source"
    reference: Reference | None = None
    copt: CoPTLoss | None = None

    def view(self, batch: Batch, pseudo: PseudoLabels | None) -> View:
        images = batch.images.source
        if self.plan.colour.source:
            images = self.recolour(images, batch.draws.source_colour)
        weights = labelled_weights(batch.images.labels) if self.plan.loss.over_labelled else None
        return View(images, batch.images.labels, weights, batch.draws.corners[0])

    def terms(self) -> list[str]:
        optional = {"feature_distance": self.reference, "copt": self.copt}
        return [self.name, *(name for name, part in optional.items() if part)]

    def losses(self, view: View, output: Output) -> dict[str, Tensor]:
        losses = super().losses(view, output)
        if self.reference:
            settings = self.plan.feature_distance
            with torch.no_grad():
                pretrained = self.student.last_features(view.images, self.reference.encoder)
            filled = positions_filled(view.labels, self.reference.class_indices, pretrained.shape, settings.min_share)
            losses["feature_distance"] = settings.weight * feature_distance(output.features, pretrained, filled)
        if self.copt:
            losses["copt"] = self.plan.copt.weight * self.copt(output.features, view.labels)
        return losses


class Mixed(Pass):
    """ClassMix: half of the source classes, pasted onto the target image."""

    name = "mix"

    def view(self, batch: Batch, pseudo: PseudoLabels | None) -> View:
        assert pseudo
        images, draws = batch
        pasted = augment.class_mask(images.labels, draws.mix_classes)
        return View(
            self.recolour(torch.where(pasted[:, None], images.source, images.target), draws.mix_colour),
            torch.where(pasted, images.labels, pseudo.labels),
            torch.where(pasted, 1, pseudo.weights),
            draws.corners[1],
        )


class Masked(Pass):
    """Masked consistency: the labels of whole images, to be found with some of their blocks hidden."""

    name = "masked"

    def view(self, batch: Batch, pseudo: PseudoLabels | None) -> View:
        assert pseudo
        (images, draws), masking = batch, self.plan.masking
        if masking.mode == "target":
            whole = self.recolour(images.target, draws.masked_colour)
            labels, weights = pseudo.labels, pseudo.weights
        else:
            half = len(images.source) // 2
            whole = torch.cat([images.source[:half], images.target[:half]])
            labels = torch.cat([images.labels[:half], pseudo.labels[:half]])
            weights = torch.cat([torch.ones_like(pseudo.weights[:half]), pseudo.weights[:half]])
        if masking.zoom != 1 or masking.mirror:
            whole = augment.view(whole, draws.masked_view, "bilinear").contiguous(memory_format=torch.channels_last)
            outside = "reflection" if self.plan.data.flip else "zeros"  # a mirror image may be of another class
            both = torch.stack([labels.to(weights.dtype), weights], 1)
            seen = augment.view(both, draws.masked_view, "nearest", outside)
            labels, weights = seen[:, 0].long(), seen[:, 1]
        return View(augment.hide_blocks(whole, draws.keep_blocks), labels, weights, draws.corners[2])
