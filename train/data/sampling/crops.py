"""Zoom, crop and flip. The crop is chosen on the labels, so only that part of the image is resized."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from copt_uda.classes import IGNORE
from copt_uda.inference.preprocessing import Size
from copt_uda.io.images import Pixels

from ...config.plan import Plan
from ..labels.masks import histogram
from .batch import MARGIN, PADDING
from .decoded import DecodedImage, nearest_positions, resize_nearest, restore_labelled

TRIES = 10
"""How many crops are tested before one more is taken as it is."""
AIM_BORDER = 0.15
"""The share of its side that an aimed crop leaves, at least, round the pixel that it aims at."""


class Box(NamedTuple):
    rows: slice
    columns: slice


def resized_crop(image: Pixels, size: Size, box: Box) -> Pixels:
    """The `box` of `image` resized to `size`, bilinearly."""
    if image.shape[1::-1] == size:
        return image[box]
    corners = np.array([[box.columns.start, box.rows.start], [box.columns.stop, box.rows.stop]])
    part = corners * image.shape[1::-1] / size
    left, top = near = np.maximum(part[0] - 4, 0).astype(int)  # Pillow would copy the whole image
    around = Image.fromarray(image[top : int(part[1, 1]) + 5, left : int(part[1, 0]) + 5])
    width, height = (corners[1] - corners[0]).tolist()
    return np.asarray(around.resize((width, height), Image.Resampling.BILINEAR, tuple((part - near).ravel())))


def cropped_values(decoded: DecodedImage, size: Size, box: Box, centred: bool = True) -> Pixels:
    """The `box` of its values resized to `size`, by nearest neighbour."""
    values = decoded.values
    rows, columns = (nearest_positions(old, new, centred) for old, new in zip(values.shape, size[::-1], strict=True))
    cropped = values.take(rows[box.rows], 0).take(columns[box.columns], 1)
    if decoded.sparse:
        restore_labelled(cropped, values, size, (box.rows.start, box.columns.start))
    return cropped


class Cropper:
    def __init__(self, plan: Plan, mean: tuple[float, ...]):
        self.data = plan.data
        self.tiles = plan.data.framing == "tiles"
        self.rare_pixels = plan.rare_classes.crop_pixels
        self.padding = np.round(mean).astype(np.uint8)

    def labelled(self, decoded: DecodedImage, wanted: int | None, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """A crop and its labels. If it can, it shows the `wanted` class."""
        size = self._jittered(decoded.size, rng)
        box = self._labelled_box(decoded, size, wanted, rng)
        return self._finish(resized_crop(decoded.image, size, box), self._values(decoded, size, box), IGNORE, rng)

    def target(self, decoded: DecodedImage, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """A crop, and which of its pixels the pseudo-labels may train."""
        size = self._jittered(
            decoded.size, rng, least=min(self.data.crop / min(decoded.size), 1)
        )  # so it needs no padding
        box = self._aimed_box(decoded, size, None, rng)
        uses, (top, bottom) = self._values(decoded, size, box), self.data.crop_margins
        for edge in (uses[:top], uses[max(len(uses) - bottom, 0) :]):
            edge[edge != PADDING] = MARGIN
        return self._finish(resized_crop(decoded.image, size, box), uses, PADDING, rng)

    def _jittered(self, size: Size, rng: np.random.Generator, least: float = 0) -> Size:
        if self.data.scale_jitter == 1:
            return size
        zoom = max(self.data.scale_jitter ** rng.uniform(-1, 1), least)
        return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)

    def _values(self, decoded: DecodedImage, size: Size, box: Box) -> Pixels:
        return cropped_values(decoded, size, box, self.data.centred_labels)

    def _box(self, size: Size, rng: np.random.Generator) -> Box:
        return self._box_at([rng.integers(max(side - self.data.crop, 0) + 1) for side in size[::-1]], size)

    def _box_at(self, corner: list[np.int64], size: Size) -> Box:
        crop = self.data.crop
        starts = [(max(min(int(at), side - crop), 0), side) for at, side in zip(corner, size[::-1], strict=True)]
        return Box(*(slice(start, min(start + crop, side)) for start, side in starts))

    def _aimed_box(self, decoded: DecodedImage, size: Size, wanted: int | None, rng: np.random.Generator) -> Box:
        """Round a random pixel of the class, however small. Or else on a tile's data, sparse labels or anywhere."""
        pixel = None if wanted is None else decoded.random_pixel(wanted, rng)
        if pixel is None and (self.tiles or decoded.sparse):
            pixel = decoded.random_pixel(None, rng)
        if pixel is None:
            return self._box(size, rng)
        aim = np.array(pixel) * size[::-1] / decoded.values.shape
        return self._box_at(list(aim - self.data.crop * rng.uniform(AIM_BORDER, 1 - AIM_BORDER, 2)), size)

    def _labelled_box(self, decoded: DecodedImage, size: Size, wanted: int | None, rng: np.random.Generator) -> Box:
        """Boxes are tried for one that no class dominates, and those for one with enough of the `wanted` class."""
        if decoded.sparse:
            return self._aimed_box(decoded, size, wanted, rng)
        aim, most = wanted if self.data.crops == "aimed" or self.tiles else None, self.data.max_class_share
        if most is None and not self.rare_pixels:
            return self._aimed_box(decoded, size, aim, rng)
        resized = None if self.tiles else resize_nearest(decoded.values, size, self.data.centred_labels)
        for _ in range(TRIES + 1):
            for _ in range(TRIES + 1):
                box = self._aimed_box(decoded, size, aim, rng)
                counts = histogram(self._values(decoded, size, box) if resized is None else resized[box])[:IGNORE]
                if most is None or counts.max() < most * counts.sum():
                    break
            if wanted is None or not self.rare_pixels or counts[wanted] > self.rare_pixels:
                break
        return box

    def _finish(self, image: Pixels, values: Pixels, padding: int, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """Flip at random, then pad to the crop size at the bottom and right."""
        way = -1 if rng.random() < 0.5 and self.data.flip else 1
        side, (height, width) = self.data.crop, values.shape
        image, values = image[:, ::way], values[:, ::way]
        if (height, width) == (side, side):
            return image, values
        padded = np.full((side, side, 3), self.padding), np.full((side, side), padding, np.uint8)
        padded[0][:height, :width], padded[1][:height, :width] = image, values
        return padded
