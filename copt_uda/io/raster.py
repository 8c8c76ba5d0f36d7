"""An image file's contents at their full depth, whatever its format."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import UserError
from .large import by_strips

MAX_PIXELS = 150_000_000

Pixels = NDArray[np.uint8]
Geo = tuple[tuple[int, int, int, Any], ...]
"""The tags that place a GeoTIFF on the ground: code, type, count and value."""
PixelSize = tuple[float, float]
"""The width and height of what one pixel covers."""


class Header(NamedTuple):
    size: tuple[int, int]
    """Width and height, when upright."""
    turn: int
    """The EXIF orientation, from 1 (none) to 8. Those from 5 swap the sides."""
    needs_range: bool
    """Whether the samples are anything but bytes."""
    may_lack_data: bool = False
    geo: bool = False
    pixel_size: PixelSize | None = None


@dataclass(frozen=True)
class Raster:
    samples: NDArray[Any]
    """H×W×1 or H×W×3. Those of a 1-bit image are booleans."""
    alpha: NDArray[Any] | None = None
    palette: Pixels | None = None
    """N×3 colours, if the samples are indices."""
    valid: NDArray[np.bool_] | None = None
    geo: Geo | None = None
    lossy: bool = False
    stretch: float = 1
    """What the file's values were multiplied by to reach white, as for a PGM whose largest value is 3."""

    def turned(self, turn: int) -> "Raster":
        alpha, valid = (None if plane is None else upright(plane, turn) for plane in (self.alpha, self.valid))
        return replace(self, samples=upright(self.samples, turn), alpha=alpha, valid=valid)

    def colours(self) -> NDArray[Any]:
        """The samples as they are shown."""
        if (palette := self.palette) is not None:
            return by_strips(lambda strip: palette.take(strip[:, :, 0], axis=0, mode="clip"), self.samples)
        return self.samples * np.uint8(255) if self.samples.dtype == bool else self.samples


def upright(array: NDArray[Any], turn: int) -> NDArray[Any]:
    if turn >= 5:
        array = array.swapaxes(0, 1)
    rows, columns = (-1 if turn in (3, 4, 7, 8) else 1), (-1 if turn in (2, 3, 6, 7) else 1)
    array = array[::rows, ::columns]
    return array if array.flags.c_contiguous else by_strips(np.ascontiguousarray, array)


def turned_size(size: tuple[int, int], turn: int) -> tuple[int, int]:
    return (size[1], size[0]) if turn >= 5 else size


def check_size(size: tuple[int, int], origin: object) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise too_large(origin)


def too_large(origin: object) -> UserError:
    return UserError(f"{origin} has more than {MAX_PIXELS:,} pixels, the limit. Cut it into tiles.")
