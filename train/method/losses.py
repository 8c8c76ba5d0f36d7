"""MIC's loss terms, with static shapes and in at least float32."""

import torch
import torch.nn.functional as F
from torch import Tensor

from copt_uda.classes import IGNORE
from copt_uda.models.layers import resize
from copt_uda.models.network import Output
from copt_uda.models.windows import crop_at
from copt_uda.precision import widen

DETAIL_WEIGHT = 0.1


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
    """The mean over all pixels, ignored and weightless ones included."""
    logits = resize(widen(logits).contiguous(), labels.shape[1:])
    losses = F.cross_entropy(logits, labels, ignore_index=IGNORE, reduction="none")
    return (losses if weights is None else losses * weights).mean()


def segmentation_loss(
    output: Output, labels: Tensor, weights: Tensor | None, corner: Tensor, detail_size: int | None
) -> Tensor:
    loss = cross_entropy(output.logits, labels, weights)
    if output.detail is None or detail_size is None:
        return loss
    weights = None if weights is None else crop_at(weights, corner, detail_size)
    detail = cross_entropy(output.detail, crop_at(labels, corner, detail_size), weights)
    return (1 - DETAIL_WEIGHT) * loss + DETAIL_WEIGHT * detail


def cells_filled(labels: Tensor, classes: Tensor, grid: torch.Size, min_share: float) -> Tensor:
    """The cells of a grid over the labels in which one of `classes` fills `min_share` or more."""
    shares = F.adaptive_avg_pool2d((labels[:, None] == classes[:, None, None]).float(), (grid[0], grid[1]))
    return shares.amax(1) >= min_share


def feature_distance(features: Tensor, reference: Tensor, cells: Tensor) -> Tensor:
    """The mean Euclidean distance over `cells`, and 0 if there are none."""
    distances: Tensor = torch.linalg.vector_norm(widen(features) - widen(reference), dim=1)
    return (distances * cells).sum() / cells.sum().clamp_min(1)
