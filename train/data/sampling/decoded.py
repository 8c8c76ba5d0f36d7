"""Decoded images at no more than their working size, kept so that a large file is decoded once."""

from dataclasses import dataclass
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from copt_uda.inference.preprocessing import Size, fitted_size, resize_image
from copt_uda.io.images import Pixels, Range

from ..listing.split import Sample, Split
from .batch import MARGIN, PADDING, USED

MOST_BYTES = 1_000_000_000
"""For all those of one process. Images beyond that are decoded for each crop, with the same result."""


@dataclass(frozen=True)
class DecodedImage:
    image: Pixels
    values: Pixels
    """The class indices or, without labels, MARGIN, USED or PADDING. They span the image, at a size of their own."""
    size: Size
    """The working size. An image that it would enlarge is kept as it is."""


def nearest_positions(old: int, new: int, centred: bool) -> NDArray[np.intp]:
    """Which of `old` pixels each of `new` takes. The paper's code goes by corners, which shifts labels a little."""
    return np.minimum(((np.arange(new) + 0.5 * centred) * (1 / (new / old))).astype(np.intp), old - 1)


def resize_nearest(values: Pixels, size: Size, centred: bool = True) -> Pixels:
    if values.shape[::-1] == size:
        return values
    rows, columns = (nearest_positions(old, new, centred) for old, new in zip(values.shape, size[::-1], strict=True))
    return values.take(rows, 0).take(columns, 1)


class ImageCache:
    def __init__(self, margins: tuple[int, int, int, int], centred: bool):
        self.margins, self.centred = margins, centred
        self.kept: dict[tuple[int, str], DecodedImage] = {}
        self.bytes, self.lock = 0, Lock()

    def of(self, split: Split, sample: Sample, limit: Size | None, value_range: Range | None) -> DecodedImage:
        key = id(split), sample.name
        if decoded := self.kept.get(key):
            return decoded
        picture = split.read_picture(sample, value_range)
        image = picture.pixels
        values = split.read_label(sample) if sample.label else self._uses(image.shape[:2], picture.valid)
        size = fitted_size((image.shape[1], image.shape[0]), limit)
        if size[0] < image.shape[1]:
            image, values = resize_image(image, size), resize_nearest(values, size, self.centred)
        decoded = DecodedImage(image, values, size)
        with self.lock:
            if key not in self.kept and self.bytes + image.nbytes + values.nbytes <= MOST_BYTES:
                self.kept[key] = decoded
                self.bytes += image.nbytes + values.nbytes
        return decoded

    def _uses(self, shape: tuple[int, ...], valid: NDArray[np.bool_] | None) -> Pixels:
        top, bottom, left, right = self.margins
        uses = np.full(shape, MARGIN, np.uint8)
        uses[top : max(shape[0] - bottom, 0), left : max(shape[1] - right, 0)] = USED
        if valid is not None:
            uses[~valid] = PADDING
        return uses
