"""From an artifact and class names to class probabilities for any image."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...embeddings import Embeddings
from ...errors import UserError
from ...inference.preprocessing import fitted_size
from ...io.images import Pixels
from ...precision import true_float32
from .features import ClipPatches, DinoPatches, Features
from .hub import both_towers, loading
from .scores import probabilities

WORKING_SIZE = (1120, 448)
MIN_SIDE = 224
"""One CLIP window. A shorter side is stretched to it."""


class NoImageTower(UserError):
    """The artifact's vectors cannot be compared with images. The message is a clause that says why."""


class TextScorer:
    """It loads the image tower of the artifact's CLIP model, and DINOv2, or raises NoImageTower."""

    def __init__(self, artifact: Embeddings, names: Sequence[str], device: torch.device, classes_argument: str):
        """`classes_argument` is the `copt-embed --classes` to suggest if the artifact lacks one of the `names`."""
        if artifact.encoder != "clip" or not artifact.model:
            origin = f"the {artifact.encoder} encoder" if artifact.encoder else "an encoder of your own"
            raise NoImageTower(f"its vectors are from {origin}, and only CLIP's can be compared with images")
        self.embeddings = artifact.rows_for(names, classes_argument).to(device)
        with loading(artifact.model, "`copt-embed --model`"):
            tower = both_towers(artifact.model).visual
        if not ClipPatches.reads(tower, self.embeddings.shape[1]):
            raise NoImageTower(f"{artifact.model} has no plain vision transformer that matches its vectors")
        self.clip, self.dino = ClipPatches(tower, device), DinoPatches(device)

    def score(self, image: Pixels, limit: tuple[int, int] | None = WORKING_SIZE) -> tuple[Tensor, Features]:
        """K×h×w probabilities that cover the image, and its features. It is first resized to fit `limit`, if given."""
        size = working_size(image, limit)
        with torch.no_grad(), true_float32():
            features = Features(self.clip(image, size), self.dino(image, size))
            return probabilities(image, features, self.embeddings), features


def working_size(image: Pixels, limit: tuple[int, int] | None) -> tuple[int, int]:
    width, height = fitted_size(image.shape[1::-1], limit)
    return max(width, MIN_SIDE), max(height, MIN_SIDE)
