"""Rare class sampling (Hoyer et al., 2022): draw a class, the rarer the likelier, then an image with it."""

import numpy as np
from numpy.typing import NDArray

from ..config.plan import RareClassPlan
from .survey import Survey

MIN_IMAGE_SHARE = 3000 / (2048 * 1024)
"""The paper's 3,000 pixels, as a share of a Cityscapes frame."""


def class_probabilities(pixels: NDArray[np.int64], temperature: float) -> NDArray[np.float64]:
    """For classes with these pixel totals. One that never occurs is never drawn."""
    scores = np.where(pixels > 0, (1 - pixels / pixels.sum()) / temperature, -np.inf)
    weights: NDArray[np.float64] = np.exp(scores - scores.max())
    return weights / float(weights.sum())


class RareClassSampler:
    def __init__(self, source: Survey, plan: RareClassPlan):
        counts = source.counts
        least = MIN_IMAGE_SHARE * source.sizes.prod(1, keepdims=True) if plan.min_pixels is None else plan.min_pixels
        self.images_with = [np.flatnonzero(enough) for enough in (counts > least).T]
        self.image_count = len(counts)
        drawn = np.array([len(images) > 0 for images in self.images_with]) & plan.enabled
        too_rare = np.flatnonzero(~drawn & counts.any(0) & plan.enabled)
        self.left_out = [source.split.classes.names[row] for row in too_rare]
        """The classes that occur, but fill too little of any image to be drawn."""
        self.probabilities = class_probabilities(counts.sum(0), plan.temperature) * drawn

    def draw(self, rng: np.random.Generator) -> tuple[int, int | None]:
        """An image, and the class that its crop should show."""
        if not self.probabilities.any():
            return int(rng.integers(self.image_count)), None
        row = int(rng.choice(len(self.probabilities), p=self.probabilities / self.probabilities.sum()))
        return int(rng.choice(self.images_with[row])), row
