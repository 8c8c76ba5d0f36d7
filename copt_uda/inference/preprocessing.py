"""How an image reaches a network. A model file stores this, so prediction equals validation.

Settings are checked with this module, so it imports torch only to resize an image.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..data_file import Framing
from ..errors import UserError
from ..io.depth import ModelRanges, Range
from ..io.large import is_large, stacked, strips
from ..io.raster import Pixels, PixelSize
from ..schema import Schema

MAX_SIDE = 16384
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Size = tuple[Side, Side]
"""Width and height."""
LEAST_SCALE, MOST_SCALE = 1 / 80, 8
"""Tiles that would be resized by more have their pixel size in the wrong unit, or are of no use to the model."""
_ROWS_AT_ONCE = 8


class Scaling(Schema):
    """The one rule by which training, validation, prediction and ONNX resize an image."""

    size: Size | None
    """A scene is resized to fit this, keeping its shape. None leaves it as it is."""
    framing: Framing = "scene"
    scale: float | None = Field(None, gt=0)
    """The factor by which training resized the typical target image. Tiles of unknown pixel size are resized by it."""
    pixel_size: float | None = Field(None, gt=0)
    """What one pixel of that image covered after resizing. Tiles of known pixel size are resized to it."""

    @property
    def fits_images(self) -> bool:
        return self.framing == "scene" and self.size is not None

    def working_size(self, size: tuple[int, int], pixel_size: PixelSize | None = None) -> tuple[int, int]:
        """The width and height at which the network sees an image of `size`."""
        if self.framing == "scene":
            return fitted_size(size, self.size)
        return scaled_size(size, *self._factors(pixel_size))

    def check(self, pixel_size: PixelSize | None, origin: object) -> None:
        """Refuse an image that would be resized out of all proportion."""
        factors = self._factors(pixel_size)
        if self.framing == "scene" or LEAST_SCALE <= min(factors) <= max(factors) <= MOST_SCALE:
            return
        cause = "Choose a scale within them."
        if pixel_size and self.pixel_size:
            cause = (
                f"Its pixel size is {pixel_size[1]:.3g}, and the model works at {self.pixel_size:.3g}. A GeoTIFF's is "
                "read in metres, so give any `pixel_size` beside it in metres, and check its coordinate system."
            )
        raise UserError(
            f"{origin} would be resized by {factors[1]:.3g}, and the limits are {LEAST_SCALE} and {MOST_SCALE}. {cause}"
        )

    def _factors(self, pixel_size: PixelSize | None) -> tuple[float, float]:
        if pixel_size and self.pixel_size:
            return pixel_size[0] / self.pixel_size, pixel_size[1] / self.pixel_size
        return self.scale or 1, self.scale or 1


class Preprocessing(Scaling):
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

    def rescaled(
        self, size: Size | Literal["native"] | None = None, framing: str | None = None, scale: float | None = None
    ) -> Self:
        """With the user's choice in place of the model's: a `size` to fit, a `framing`, or one `scale` for all."""
        if not (size or framing) and scale is None:
            return self
        if (size and framing == "tiles") or (scale is not None and (size or framing == "scene")):
            raise UserError("A size is for scenes, and a scale is for tiles. Give one of size, scale and framing.")
        if size:
            changes: dict[str, Any] = {"framing": "scene", "size": None if size == "native" else size}
        elif scale is not None:
            changes = {"framing": "tiles", "scale": scale, "pixel_size": None}
        elif framing == "tiles" and self.size and not self.scale:
            raise UserError(
                f"This model's training images were resized to fit {self.size[0]}×{self.size[1]}, and it does not "
                "record by what factor. Give that factor in place of the framing: if they were twice that size, "
                "--scale 0.5 to copt-predict, --set data.scale=0.5 to copt-eval, or scale=0.5 to Segmenter.load."
            )
        else:
            changes = {"framing": framing}
        rule = self.parse(self.model_dump() | changes, "The size, scale or framing cannot be used")
        if size or not rule.fits_images:  # a model that takes images whole gets windows, as they may be of any size
            rule.window = self.window or max(self.size or (512,))
        rule.check(None, "Every image")
        return rule


def parse_size(typed: str) -> tuple[int, int] | None:
    """A width and a height typed as `2048x1024`."""
    sides = re.fullmatch(r"(\d{1,9})\s*[x×,]\s*(\d{1,9})", typed.strip().lower())
    return (int(sides[1]), int(sides[2])) if sides else None


def fitted_size(size: tuple[int, int], limit: tuple[int, int] | None) -> tuple[int, int]:
    """`size` scaled until its long or its short side meets the limit's, whichever way up it is."""
    factor = fitting_factor(size, limit)
    return scaled_size(size, factor, factor)


def fitting_factor(size: tuple[float, float], limit: tuple[int, int] | None) -> float:
    return min(max(limit) / max(size), min(limit) / min(size)) if limit else 1


def scaled_size(size: tuple[float, float], across: float, down: float) -> tuple[int, int]:
    return max(int(size[0] * across + 0.5), 1), max(int(size[1] * down + 0.5), 1)


def shrinks_by_area(old_width: int, new_width: int) -> bool:
    """Bilinear resizing, as in the paper, skips pixels once it shrinks by more than half."""
    return 2 * new_width < old_width - 1


def resize_image(image: Pixels, size: tuple[int, int]) -> Pixels:
    if image.shape[1::-1] == size:
        return image
    if shrinks_by_area(image.shape[1], size[0]):
        return stacked(_shrunk_strips(image, size), size[1])
    if is_large(image.shape) or is_large(size):
        return stacked(_interpolated_strips(image, size), size[1])
    return _interpolated(image, size)


def _interpolated(image: Pixels, size: tuple[int, int]) -> Pixels:
    import torch

    maps = torch.from_numpy(np.require(image, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)
    with torch.autocast("cpu", enabled=False):
        resized: torch.Tensor = torch.nn.functional.interpolate(maps, size[::-1], mode="bilinear")
    return resized[0].permute(1, 2, 0).contiguous().numpy()


def _interpolated_strips(image: Pixels, size: tuple[int, int]) -> Iterator[Pixels]:
    import torch

    from ..models.windows import resized_bands

    parts = (image[top : top + _ROWS_AT_ONCE] for top in range(0, len(image), _ROWS_AT_ONCE))
    bands = (torch.from_numpy(_interpolated(part, (size[0], len(part)))).flatten(1).float() for part in parts)
    for band in resized_bands((band[None, None] for band in bands), len(image), size[1], 4 * _ROWS_AT_ONCE):
        yield band.round_().byte().view(-1, size[0], 3).numpy()


def _shrunk_strips(image: Pixels, size: tuple[int, int]) -> Iterator[Pixels]:
    for strip in strips(image.shape, at_least=1024):
        if rows := range(strip.start * size[1] // len(image), strip.stop * size[1] // len(image)):
            turned = shrink_rows(shrink_rows(image, size[1], rows).swapaxes(0, 1), size[0], range(size[0]))
            yield turned.round(out=turned).swapaxes(0, 1).astype(np.uint8, order="C")


def shrink_rows(image: NDArray[Any], new: int, wanted: range) -> NDArray[np.float32]:
    """Those `wanted` of `new` rows, each the mean of the area that it covers. A few at a time, to stay in the cache."""
    import torch

    old, result = len(image), torch.empty(len(wanted), *image.shape[1:], dtype=torch.float32)
    for top, part in zip(wanted[::_ROWS_AT_ONCE], result.split(_ROWS_AT_ONCE), strict=True):
        edges = np.arange(top, top + len(part) + 1)[:, None] * old / new
        rows = np.arange(int(edges[0, 0]), int(np.ceil(edges[-1, 0])))
        overlap = (np.minimum(edges[1:], rows + 1) - np.maximum(edges[:-1], rows)).clip(0)
        weights = torch.from_numpy((overlap * new / old).astype(np.float32))
        band = torch.from_numpy(image[rows[0] : rows[-1] + 1].astype(np.float32, order="C"))
        torch.mm(weights, band.flatten(1), out=part.flatten(1))
    return result.numpy()
