"""Decoded images at no more than their working size, kept so that a large file is decoded once."""

from dataclasses import dataclass, field, replace
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from copt_uda.classes import IGNORE
from copt_uda.inference.preprocessing import Size, resize_image
from copt_uda.io.images import Pixels, Range
from copt_uda.io.large import is_large, on_disk, release, stacked, strips

from ..listing.split import Sample, Split
from .batch import MARGIN, PADDING, USED

MOST_BYTES = 1_000_000_000
"""For all those of one process. Images beyond that are decoded for each crop, with the same result."""
MOST_ON_DISK = 50
"""Large images are kept in temporary files instead, of which a process can have only so many open."""
SMALL_BYTES = 10_000_000
"""A large photo that resizing brings below this stays in memory."""


@dataclass(frozen=True)
class DecodedImage:
    image: Pixels
    values: Pixels
    """The class indices or, without labels, MARGIN, USED or PADDING. They span the image, at a size of their own."""
    size: Size
    """The working size. An image that it would enlarge is kept as it is."""
    unused: int
    """The value of pixels that there is nothing to learn from."""
    sparse: bool = False
    """Whether the labels are points or strokes, of which shrinking must drop none."""
    _totals: dict[int | None, NDArray[np.int64]] = field(default_factory=dict)
    """For each class that was asked for, how many of its pixels lie above each row."""

    def random_pixel(self, wanted: int | None, rng: np.random.Generator) -> tuple[int, int] | None:
        """The row and column in `values` of a pixel of the class or, without one, of any that is not `unused`."""

        def matching(rows: slice | int) -> NDArray[np.bool_]:
            return np.asarray(self.values[rows] != self.unused if wanted is None else self.values[rows] == wanted)

        if wanted not in self._totals:
            in_rows = [matching(rows).sum(1) for rows in strips(self.values.shape)]
            self._totals[wanted] = np.concatenate([[0], *in_rows]).cumsum()
        totals = self._totals[wanted]
        if not totals[-1]:
            return None
        number = rng.integers(totals[-1])
        row = int(np.searchsorted(totals, number, side="right")) - 1
        return row, int(np.flatnonzero(matching(row))[number - totals[row]])


def nearest_positions(old: int, new: int, centred: bool) -> NDArray[np.intp]:
    """Which of `old` pixels each of `new` takes. The paper's code goes by corners, which shifts labels a little."""
    return np.minimum(((np.arange(new) + 0.5 * centred) * (1 / (new / old))).astype(np.intp), old - 1)


def resize_nearest(values: Pixels, size: Size, centred: bool = True) -> Pixels:
    if values.shape[::-1] == size:
        return values
    rows, columns = (nearest_positions(old, new, centred) for old, new in zip(values.shape, size[::-1], strict=True))
    return stacked((values.take(rows[strip], 0).take(columns, 1) for strip in strips(size[::-1])), size[1])


def restore_labelled(resized: Pixels, values: Pixels, size: Size, corner: tuple[int, int] = (0, 0)) -> None:
    """Put back the labelled pixels that shrinking skipped. `resized` is `values` at `size`, from `corner` (y, x) on."""
    zoom, start = np.divide(size[::-1], values.shape), np.array(corner)
    if zoom.min() >= 1:
        return
    first, last = (start / zoom).astype(int), np.ceil((start + resized.shape) / zoom).astype(int)
    part = values[first[0] : last[0], first[1] : last[1]]
    for rows in strips(part.shape):
        labelled = part[rows] != IGNORE
        places = ((np.argwhere(labelled) + first + (rows.start + 0.5, 0.5)) * zoom).astype(int) - start
        inside = ((places >= 0) & (places < resized.shape)).all(1)
        resized[tuple(places[inside].T)] = part[rows][labelled][inside]


class ImageCache:
    def __init__(self, margins: tuple[int, int, int, int], centred: bool):
        self.margins, self.centred = margins, centred
        self.kept: dict[tuple[int, str], DecodedImage] = {}
        self.bytes, self.on_disk = 0, 0
        self.lock, self.image_locks = Lock(), dict[tuple[int, str], Lock]()

    def of(self, split: Split, sample: Sample, size: Size, value_range: Range | None, sparse: bool) -> DecodedImage:
        key = id(split), sample.name
        with self.image_locks.setdefault(key, Lock()):  # or every worker would decode the same mosaic
            if decoded := self.kept.get(key):
                return decoded
            image, valid, _, _ = split.read_picture(sample, value_range)
            values = split.read_label(sample) if sample.label else self._uses(image.shape[:2], valid)
            large = is_large(image.shape)
            if size[0] < image.shape[1]:
                image, values, whole = resize_image(image, size), resize_nearest(values, size, self.centred), values
                if sparse:
                    restore_labelled(values, whole, size)
            decoded = DecodedImage(image, values, size, IGNORE if sample.label else PADDING, sparse)
            with self.lock:
                fits = self.bytes + image.nbytes + values.nbytes <= MOST_BYTES
                if large and not (fits and image.nbytes < SMALL_BYTES) and self.on_disk < MOST_ON_DISK:
                    self.on_disk += 1
                    self.kept[key] = replace(decoded, image=_stored(image), values=_stored(values))
                elif fits:
                    self.bytes += image.nbytes + values.nbytes
                    self.kept[key] = decoded
            release()
            return self.kept.get(key, decoded)

    def _uses(self, shape: tuple[int, ...], valid: NDArray[np.bool_] | None) -> Pixels:
        top, bottom, left, right = self.margins
        used_rows, used_columns = np.zeros((shape[0], 1), bool), np.zeros(shape[1], bool)
        used_rows[top : max(shape[0] - bottom, 0)] = used_columns[left : max(shape[1] - right, 0)] = True

        def uses_in(rows: slice) -> Pixels:
            uses = np.where(used_rows[rows] & used_columns, np.uint8(USED), np.uint8(MARGIN))
            return uses if valid is None else np.where(valid[rows], uses, np.uint8(PADDING))

        return stacked(map(uses_in, strips(shape)), shape[0])


def _stored(pixels: Pixels) -> Pixels:
    copy = on_disk(pixels.shape, np.uint8)
    for rows in strips(pixels.shape):
        copy[rows] = pixels[rows]
    return copy
