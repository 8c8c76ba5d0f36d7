"""The CoPT loss: classes' pixel features should covary as their text embeddings do."""

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .classes import IGNORE
from .precision import no_autocast, widen


class CoPTLoss(nn.Module):
    """One minus the cosine between the classes' pixel covariance and their text covariance.

    Args:
        embeddings: K×D text embeddings, a row for each label 0..K-1. D need not equal `feature_dim`.
        feature_dim: the channels of the features.
        decay: the memory bank's share in a class's feature. 0 is no memory.
        centred: subtract the mean over the classes present from both sets of vectors first, if more than two are.

    The bank is a buffer, so it is part of `state_dict()`. It stays as it is in eval mode. If a process
    group is running, training-mode calls pool their class means over it, so every rank must call.
    Shapes are static, and nothing is read from the device.
    """

    text: Tensor
    bank: Tensor

    def __init__(self, embeddings: Tensor, feature_dim: int, decay: float = 0.5, *, centred: bool = False):
        super().__init__()
        if embeddings.ndim != 2:
            raise ValueError(f"embeddings should be K×D, not {tuple(embeddings.shape)}")
        if not 0 <= decay < 1:
            raise ValueError(f"decay should be at least 0 and below 1, not {decay}")
        self.decay = decay
        self.centred = centred
        self.register_buffer("text", widen(embeddings.detach().clone()))
        self.register_buffer("bank", self.text.new_zeros(len(embeddings), feature_dim))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """`features` is N×C×h×w. `labels` is N×H×W; 255, and any value outside 0..K-1, is ignored."""
        width = self.bank.shape[1]
        if features.ndim != 4 or features.shape[1] != width or labels.shape[:-2] != features.shape[:1]:
            raise ValueError(
                f"expected N×{width}×h×w features and N×H×W labels, "
                f"not {tuple(features.shape)} and {tuple(labels.shape)}"
            )
        with no_autocast(features.device):
            sums, counts = self._class_sums(widen(features), labels)
            present = counts > 0
            pixels = self.decay * self.bank + (1 - self.decay) * sums / counts.clamp_min(1)
            if self.training:
                self.bank.copy_(torch.where(present, pixels.detach(), self.bank))

            seen = self.covariance(pixels, present)
            wanted = self.covariance(self.text.to(pixels.dtype), present)
            cosine = (_unit(seen) * _unit(wanted)).sum()
            return (1 - cosine) * (present.sum() > 1)

    def covariance(self, vectors: Tensor, present: Tensor) -> Tensor:
        """The K×K covariance of `vectors` over their channels, zero for classes not `present` (K×1)."""
        if self.centred:
            count = present.sum()  # two centred vectors are v and −v, whatever they were
            vectors = vectors - (count > 2) * (vectors * present).sum(0) / count.clamp_min(1)
        vectors = (vectors - vectors.mean(1, keepdim=True)) * present
        return vectors @ vectors.T / max(vectors.shape[1] - 1, 1)

    def _class_sums(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        for axis, side in enumerate(features.shape[2:], start=1):
            positions = torch.arange(side, device=labels.device) * (labels.shape[axis] - 1)
            labels = labels.index_select(axis, positions // max(side - 1, 1))
        labels = labels.flatten()
        classes = torch.arange(len(self.bank), device=labels.device)
        members = ((labels == classes[:, None]) & (labels != IGNORE)).to(features.dtype)
        sums = members @ features.permute(0, 2, 3, 1).flatten(0, 2)
        counts = members.sum(1, keepdim=True)
        if self.training and dist.is_available() and dist.is_initialized():
            totals = torch.cat([sums.detach(), counts], 1)
            dist.all_reduce(totals)
            # Gradients are averaged over the ranks, but each rank's share of this loss must count in full.
            sums = totals[:, :-1] + (sums - sums.detach()) * dist.get_world_size()
            counts = totals[:, -1:]
        return sums, counts


def _unit(matrix: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(matrix)
    return matrix / torch.where(norm > 0, norm, 1)
