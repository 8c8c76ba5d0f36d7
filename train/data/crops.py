"""Resize, crop and flip. The crop is chosen on the label, so an image is decoded once and only its crop resized."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from copt_uda.classes import IGNORE
from copt_uda.inference.preprocessing import fitted_size, needs_antialiasing, resize_image
from copt_uda.io.images import Pixels, read_image

from ..config.plan import Plan, limit_of
from .batch import MARGIN, PADDING, USED
from .labels import histogram
from .split import Sample, Split

TRIES = 10
"""How many crops are tested before one more is taken as it is."""


class Box(NamedTuple):
    rows: slice
    columns: slice


def resize_nearest(values: Pixels, size: tuple[int, int]) -> Pixels:
    if values.shape[::-1] == size:
        return values
    return np.asarray(cv2.resize(values, size, interpolation=cv2.INTER_NEAREST), np.uint8)


def resized_crop(image: Pixels, size: tuple[int, int], box: Box) -> Pixels:
    """`resize_image(image, size)[box]`, to within one grey level."""
    if image.shape[1::-1] == size or needs_antialiasing(image.shape[1], size[0]):
        return resize_image(image, size)[box]
    x, y = image.shape[1] / size[0], image.shape[0] / size[1]
    to_source = np.array([[x, 0, (box.columns.start + 0.5) * x - 0.5], [0, y, (box.rows.start + 0.5) * y - 0.5]])
    shape = box.columns.stop - box.columns.start, box.rows.stop - box.rows.start
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, to_source, shape, flags=flags, borderMode=cv2.BORDER_REPLICATE), np.uint8)


class Cropper:
    def __init__(self, plan: Plan, mean: tuple[float, ...]):
        self.data = plan.data
        self.rare_pixels = plan.rare_classes.crop_pixels
        self.padding = tuple(round(value) for value in mean)

    def source(
        self, split: Split, sample: Sample, wanted: int | None, rng: np.random.Generator
    ) -> tuple[Pixels, Pixels]:
        """A crop and its labels. If it can, it shows the `wanted` class."""
        image = read_image(Path(sample.image), self.data.source_range)
        size = fitted_size(image.shape[1::-1], limit_of(self.data.source_size))
        labels = resize_nearest(split.read_label(sample), size)
        for _ in range(TRIES + 1):
            box, counts = self._varied_box(labels, rng)
            if wanted is None or counts[wanted] > self.rare_pixels:
                break
        return self._finish(resized_crop(image, size, box), labels[box], IGNORE, rng)

    def target(self, sample: Sample, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """A crop, and which of its pixels the pseudo-labels may train."""
        image = read_image(Path(sample.image), self.data.target_range)
        size = fitted_size(image.shape[1::-1], limit_of(self.data.size))
        box = self._box(size, rng)
        top, bottom, left, right = self.data.margins
        rows = _inside(image.shape[0], top, bottom, size[1])[box.rows]
        columns = _inside(image.shape[1], left, right, size[0])[box.columns]
        rows = rows * _inside(len(rows), *self.data.crop_margins, len(rows))
        return self._finish(resized_crop(image, size, box), np.outer(rows, columns), PADDING, rng)

    def _box(self, size: tuple[int, int], rng: np.random.Generator) -> Box:
        crop = self.data.crop
        starts = [(int(rng.integers(max(side - crop, 0) + 1)), side) for side in size[::-1]]
        return Box(*(slice(start, min(start + crop, side)) for start, side in starts))

    def _varied_box(self, labels: Pixels, rng: np.random.Generator) -> tuple[Box, np.ndarray]:
        """A box that no one class dominates, and its class counts."""
        for _ in range(TRIES + 1):
            box = self._box((labels.shape[1], labels.shape[0]), rng)
            counts = histogram(labels[box])[:IGNORE]
            if counts.max() < self.data.max_class_share * counts.sum():
                break
        return box, counts

    def _finish(self, image: Pixels, values: Pixels, padding: int, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """Flip at random, then pad to the crop size at the bottom and right."""
        flipped = rng.random() < 0.5
        gaps = 0, self.data.crop - values.shape[0], 0, self.data.crop - values.shape[1]
        first, second = (
            np.asarray(
                cv2.copyMakeBorder(cv2.flip(a, 1) if flipped else a, *gaps, cv2.BORDER_CONSTANT, value=fill),
                np.uint8,
            )
            for a, fill in ((image, self.padding), (values, (padding,)))
        )
        return first, second


def _inside(length: int, before: int, after: int, resized: int) -> Pixels:
    """One axis of the margins, resized as the image is."""
    line = np.full((1, length), MARGIN, np.uint8)
    line[0, before : max(length - after, 0)] = USED
    return resize_nearest(line, (resized, 1)).ravel()
