"""The loss terms, with static shapes and in at least float32."""

import torch
import torch.nn.functional as F
from torch import Tensor

from copt_uda.classes import IGNORE
from copt_uda.models.layers import resize
from copt_uda.models.network import Output
from copt_uda.models.windows import crop_at
from copt_uda.precision import no_autocast, widen

DETAIL_WEIGHT = 0.1
LEAST_LABELLED = 20
"""A crop with fewer labelled pixels counts for less. A lone point with a whole mask's weight wipes out thin classes."""


def pixel_loss(logits: Tensor, labels: Tensor, weights: Tensor | None, dice: float) -> Tensor:
    """Cross-entropy as the mean over all pixels, ignored and weightless ones included; and `dice` times soft Dice."""
    logits = widen(logits).contiguous()
    if logits.shape[2:] != labels.shape[1:]:
        logits = resize(logits, labels.shape[1:])
    logarithms = logits.log_softmax(1)
    losses = F.nll_loss(logarithms, labels, ignore_index=IGNORE, reduction="none")
    loss = (losses if weights is None else losses * weights).mean()
    return loss + dice * soft_dice(logarithms.exp(), (-losses).exp(), labels, weights) if dice else loss


def labelled_weights(labels: Tensor) -> Tensor:
    """Pixel weights that make the loss each crop's mean over its labelled pixels."""
    labelled = labels != IGNORE
    return labelled * (labelled[0].numel() / labelled.sum((1, 2), keepdim=True).clamp_min(LEAST_LABELLED))


def soft_dice(probabilities: Tensor, of_label: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
    """One minus Dice, averaged over the classes in the batch, so that a thin class counts as much as a large one.

    `of_label` is the probability of each pixel's label. Like the cross-entropy, it shrinks with the mean weight.
    """
    counted = (labels != IGNORE).to(probabilities.dtype)
    if weights is not None:
        counted = counted * weights
    class_indices = torch.arange(probabilities.shape[1], device=labels.device)
    truth = (labels[:, None] == class_indices[:, None, None]).to(probabilities.dtype)

    def class_sums(maps: Tensor, pixel_weights: Tensor) -> Tensor:
        with no_autocast(maps.device):
            return (maps.flatten(2) @ pixel_weights.flatten(1)[:, :, None]).sum((0, 2))

    actual, predicted = class_sums(truth, counted), class_sums(probabilities, counted)
    misses = (1 - (2 * class_sums(truth, of_label * counted) + 1) / (actual + predicted + 1)) * (actual > 0)
    return counted.mean() * misses.sum() / (actual > 0).sum().clamp_min(1)


def segmentation_loss(
    output: Output, labels: Tensor, weights: Tensor | None, corner: Tensor, detail_size: int | None, dice: float
) -> Tensor:
    loss = pixel_loss(output.logits, labels, weights, dice)
    if output.detail is None or detail_size is None:
        return loss
    weights = None if weights is None else crop_at(weights, corner, detail_size)
    detail = pixel_loss(output.detail, crop_at(labels, corner, detail_size), weights, dice)
    return (1 - DETAIL_WEIGHT) * loss + DETAIL_WEIGHT * detail


def positions_filled(labels: Tensor, classes: Tensor, features: torch.Size, min_share: float) -> Tensor:
    """The positions of a feature map of this shape in which one of `classes` fills `min_share` or more."""
    shares = F.adaptive_avg_pool2d((labels[:, None] == classes[:, None, None]).float(), (features[-2], features[-1]))
    return shares.amax(1) >= min_share


def feature_distance(features: Tensor, reference: Tensor, positions: Tensor) -> Tensor:
    """The mean Euclidean distance over the chosen `positions`, and 0 if there are none."""
    distances: Tensor = torch.linalg.vector_norm(widen(features) - widen(reference), dim=1)
    return (distances * positions).sum() / positions.sum().clamp_min(1)
