"""Rare class sampling (Hoyer et al., 2022): draw a class, the rarer the likelier, then an image with it.

The rest of the draws go through all the images in a shuffled order. Tiles are drawn by their area instead, so that
a mosaic counts as much as the tiles that could be cut from it.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...config.plan import Plan
from .survey import Survey

FRAME_PIXELS = 2048 * 1024
MIN_IMAGE_SHARE = 3000 / FRAME_PIXELS
"""The paper's 3,000 pixels, as a share of a Cityscapes frame."""
RAREST = 1e-3
"""The `root` weighting favours a class with a smaller share of the pixels no more than one with this."""


def class_probabilities(pixels: NDArray[np.int64], temperature: float) -> NDArray[np.float64]:
    """For classes with these pixel totals. One that never occurs is never drawn."""
    scores = np.where(pixels > 0, (1 - pixels / pixels.sum()) / temperature, -np.inf)
    weights: NDArray[np.float64] = np.exp(scores - scores.max())
    return weights / float(weights.sum())


def ground_shares(survey: Survey, plan: Plan) -> NDArray[np.float64] | None:
    """Each tile's share of the ground that its role has data for. None for scenes, which all count alike."""
    if plan.data.framing == "scene":
        return None
    pixel_areas = survey.pixel_sizes.prod(1)
    usual = np.median(pixel_areas[pixel_areas > 0]) if pixel_areas.any() else 1
    ground = survey.areas * np.where(pixel_areas > 0, pixel_areas, usual)
    return np.asarray(ground / ground.sum())


class RareClassSampler:
    def __init__(self, survey: Survey, plan: Plan, rank: int):
        self.survey, self.seed = survey, (plan.seed, rank)
        counts, rare, image_pixels = survey.counts, plan.rare_classes, survey.sizes.prod(1, keepdims=True)
        frame_pixels, self.ground = image_pixels, ground_shares(survey, plan)
        if self.ground is not None:
            image_pixels = np.maximum(survey.areas[:, None], 1)
            frame_pixels = np.minimum(image_pixels, FRAME_PIXELS)
        enough = counts > (MIN_IMAGE_SHARE * frame_pixels if rare.min_pixels is None else rare.min_pixels)
        self.images_with = [np.flatnonzero(column) for column in enough.T]
        self.image_count = len(counts)
        drawn = enough.any(0) & rare.enabled
        left_out = np.flatnonzero(~drawn & counts.any(0) & rare.enabled)
        self.left_out = [survey.split.classes.names[index] for index in left_out]
        """The classes that occur, but fill too little of any image to be drawn."""
        self.probabilities = class_probabilities(counts.sum(0), rare.temperature) * drawn
        self.image_chances: list[NDArray[np.float64] | None] = [None] * counts.shape[1]
        areas, by_roots = counts / image_pixels, rare.weighting == "root"
        if by_roots:  # square roots favour rare classes, but leave no class out and no speck in charge
            self.probabilities = drawn / np.sqrt(np.maximum(np.average(areas, 0, self.ground), RAREST))
        for class_index in np.flatnonzero(drawn) if by_roots or self.ground is not None else ():
            images = self.images_with[class_index]
            chances = np.sqrt(areas[images, class_index]) if by_roots else np.ones(len(images))
            chances *= 1 if self.ground is None else self.ground[images]
            self.image_chances[class_index] = chances / chances.sum()
        self.share = rare.share if self.probabilities.any() else 0.0
        self.in_turn = rare.share < 1

    def draw(self, rng: np.random.Generator, slot: int) -> tuple[int, int | None]:
        """An image, and the class that its crop should show. `slot` counts the draws before this one."""
        plain = int(slot * (1 - self.share))
        if int((slot + 1) * (1 - self.share)) == plain:
            wanted = int(rng.choice(len(self.probabilities), p=self.probabilities / self.probabilities.sum()))
            return int(rng.choice(self.images_with[wanted], p=self.image_chances[wanted])), wanted
        if self.ground is not None or not self.in_turn:
            return int(rng.choice(self.image_count, p=self.ground)), None
        epoch, position = divmod(plain, self.image_count)
        return int(_order(self.image_count, self.seed, epoch)[position]), None

    def starved(self) -> int:
        """How many images get under a hundredth of an even share of the draws."""
        chances = np.full(self.image_count, (1 - self.share) / self.image_count)
        for images, probability in zip(self.images_with, self.probabilities, strict=True):
            if probability:
                chances[images] += self.share * probability / self.probabilities.sum() / len(images)
        return int((chances < 0.01 / self.image_count).sum())


@lru_cache(maxsize=8)
def _order(count: int, seed: tuple[int, ...], epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([*seed, epoch]).permutation(count)
