"""How an image reaches a network. A model file stores this, so prediction equals validation.

Settings are checked with this module, so it imports torch only to resize an image.
"""

import re
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..io.depth import ModelRanges, Range
from ..io.raster import Pixels
from ..schema import Schema

MAX_SIDE = 16384
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Size = tuple[Side, Side]
"""Width and height."""
_ROWS_AT_ONCE = 8


class Preprocessing(Schema):
    size: Size | None
    """Images are resized to fit this, keeping their shape. None leaves them as they are."""
    window: int | None = Field(ge=2)
    """The side of the sliding windows. None predicts on the whole image at once."""
    overlap: float | None = Field(None, ge=0, le=0.5)
    """The least share of a window that the next one covers. None is the paper's rule: see `window_starts`."""
    range: Range | None = None
    other_ranges: tuple[Range, ...] = ()
    """Of the run's target and validation sets that `range` would spoil."""
    range_stated: bool = False
    bands: tuple[Annotated[int, Field(ge=1)], ...] | None = None
    """Those of a TIFF, counted from 1."""
    bfloat16: bool = False
    """Whether to predict in bfloat16 on a device that has it natively."""

    @property
    def overlap_pixels(self) -> int | None:
        return None if self.overlap is None else int(self.overlap * (self.window or 0))

    @property
    def ranges(self) -> ModelRanges:
        return ModelRanges(tuple(filter(None, (self.range, *self.other_ranges))), self.range_stated)

    def with_ranges(self, ranges: ModelRanges) -> Self:
        first, *others = ranges.known or (None,)
        return self.model_copy(update={"range": first, "other_ranges": tuple(others), "range_stated": ranges.stated})


def parse_size(typed: str) -> tuple[int, int] | None:
    """A width and a height typed as `2048x1024`."""
    sides = re.fullmatch(r"(\d{1,9})\s*[x×,]\s*(\d{1,9})", typed.strip().lower())
    return (int(sides[1]), int(sides[2])) if sides else None


def fitted_size(size: tuple[int, int], limit: tuple[int, int] | None) -> tuple[int, int]:
    """`size` scaled until its long or its short side meets the limit's, whichever way up it is."""
    if limit is None:
        return size
    factor = min(max(limit) / max(size), min(limit) / min(size))
    return max(int(size[0] * factor + 0.5), 1), max(int(size[1] * factor + 0.5), 1)


def shrinks_by_area(old_width: int, new_width: int) -> bool:
    """Bilinear resizing, as in the paper, skips pixels once it shrinks by more than half."""
    return 2 * new_width < old_width - 1


def resize_image(image: Pixels, size: tuple[int, int]) -> Pixels:
    import torch

    if image.shape[1::-1] == size:
        return image
    if shrinks_by_area(image.shape[1], size[0]):
        turned = shrink_rows(shrink_rows(image, size[1]).swapaxes(0, 1), size[0])
        return turned.round(out=turned).swapaxes(0, 1).astype(np.uint8, order="C")
    maps = torch.from_numpy(np.require(image, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)
    with torch.autocast("cpu", enabled=False):
        resized: torch.Tensor = torch.nn.functional.interpolate(maps, size[::-1], mode="bilinear")
    return resized[0].permute(1, 2, 0).contiguous().numpy()


def shrink_rows(image: NDArray[Any], new: int) -> NDArray[np.float32]:
    """Each new row is the mean of the area that it covers. A few at a time, so that the floats stay in the cache."""
    import torch

    old, result = len(image), torch.empty(new, *image.shape[1:], dtype=torch.float32)
    for top in range(0, new, _ROWS_AT_ONCE):
        edges = np.arange(top, min(top + _ROWS_AT_ONCE, new) + 1)[:, None] * old / new
        rows = np.arange(int(edges[0, 0]), int(np.ceil(edges[-1, 0])))
        overlap = (np.minimum(edges[1:], rows + 1) - np.maximum(edges[:-1], rows)).clip(0)
        weights = torch.from_numpy((overlap * new / old).astype(np.float32))
        band = torch.from_numpy(image[rows[0] : rows[-1] + 1].astype(np.float32, order="C"))
        torch.mm(weights, band.flatten(1), out=result[top : top + _ROWS_AT_ONCE].flatten(1))
    return result.numpy()
