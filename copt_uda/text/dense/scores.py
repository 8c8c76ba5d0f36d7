"""From an image's features and the class embeddings to class probabilities."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from ...inference.preprocessing import resize_image
from ...io.images import Pixels
from ...models.layers import resize
from .features import Features

VOTE_SCALE = 200
CLASS_BIAS = 0.2
"""The share of a class's mean cosine over the image that is taken off, as some names match everything a little."""
RIDGE = 0.002
SHARPEN = 3
FINE = 6
"""The probabilities have this many positions for each DINOv2 patch, each way."""
PLACE_SPREAD, COLOUR_SPREAD = 0.7, 0.05
"""In patches, and as a share of white."""
FLOOR = 1e-3


def probabilities(image: Pixels, features: Features, embeddings: Tensor) -> Tensor:
    """K×h×w, finer than the patches and coarser than the working size."""
    votes = _votes(features, F.normalize(embeddings, dim=1))
    return _follow_edges(_agree(votes, features.dino), image)


def _votes(features: Features, classes: Tensor) -> Tensor:
    """Each patch's choice of class, averaged over the scales."""
    votes = []
    for vectors in features.clip:
        cosines = resize(torch.einsum("kd,dhw->khw", classes, vectors)[None], features.dino.shape[1:])[0]
        votes.append((VOTE_SCALE * (cosines - CLASS_BIAS * cosines.mean((1, 2), keepdim=True))).softmax(0))
    return torch.stack(votes).mean(0)


def _agree(votes: Tensor, dino: Tensor) -> Tensor:
    """The votes are noisy. A ridge regression from DINOv2's features keeps what look-alike patches agree on."""
    x = dino.flatten(1)
    spread = torch.linalg.solve(x @ x.T + RIDGE * x.shape[1] * torch.eye(len(x), device=x.device), x)

    def fitted(targets: Tensor, power: int) -> Tensor:
        return F.normalize((targets @ x.T @ spread).clamp(min=FLOOR) ** power, p=1, dim=0)

    return fitted(fitted(votes.flatten(1), SHARPEN), 1).view(votes.shape)


def _follow_edges(coarse: Tensor, image: Pixels) -> Tensor:
    """Joint bilateral upsampling: a position takes after the nearby patches that have its colour."""
    classes, h, w = coarse.shape
    colours = torch.tensor(resize_image(image, (w * FINE, h * FINE)), device=coarse.device).permute(2, 0, 1) / 255
    means, coarse = (F.pad(maps, (1, 1, 1, 1), mode="replicate") for maps in (F.avg_pool2d(colours, FINE), coarse))
    colours = colours.view(3, h, FINE, w, FINE)
    within = (torch.arange(FINE, device=coarse.device) + 0.5) / FINE + 0.5
    total = coarse.new_zeros(classes, h, FINE, w, FINE)
    for y, x in product(range(3), repeat=2):
        mean, neighbour = (maps[:, y : y + h, None, x : x + w, None] for maps in (means, coarse))
        distance = (within[:, None, None] - y) ** 2 + (within - x) ** 2
        contrast = (colours - mean).square().sum(0)
        total.addcmul_(neighbour, torch.exp(-distance / (2 * PLACE_SPREAD**2)) / (1 + contrast / COLOUR_SPREAD**2))
    return total.div_(total.sum(0)).view(classes, h * FINE, w * FINE)
