"""Scaling 16-bit, 32-bit and floating-point samples to bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import UserError, listing
from .large import by_strips, strips
from .raster import Pixels

Range = tuple[float, float]
"""The values that stand for black and white in images of more than 8 bits."""


@dataclass(frozen=True)
class ModelRanges:
    """The one rule by which prediction, scoring and validation scale an image."""

    known: tuple[Range, ...] = ()
    stated: bool = False
    """Whether the user gave them. If not, they were measured, and may be another camera's."""

    @classmethod
    def of_stated(cls, ends: Range) -> Self:
        if not -np.inf < ends[0] < ends[1] < np.inf:
            raise UserError(f"A range is black and white, with black the lower, not {range_text(ends)}.")
        return cls((ends,), stated=True)

    def choose(self, levels: Sequence[float], dtype: np.dtype[Any], origin: object) -> Range:
        """The first range that does not spoil the image. Without any, that of its bit depth."""
        black, _, _, white = levels
        ranges = self.known or (_full_range((black, white), dtype),)
        for candidate in ranges:
            if not spoils(candidate, levels):
                return candidate
        if self.stated:
            return min(ranges, key=lambda candidate: abs(candidate[1] - white))
        raise UserError(
            f"{origin} has values from {range_text((black, white))}, and the range {listing(map(range_text, ranges))} "
            "would leave it nearly blank or saturated. State its camera's black and white, or that range if the image "
            f"is meant to be so. For example, --range {black:g},{white:g} to copt-predict, range=({black:g}, "
            f"{white:g}) to Segmenter.load, or `range: [{black:g}, {white:g}]` in the data file."
        )


Ranges = Range | ModelRanges | None


def spoils(used: Range, levels: Sequence[float]) -> bool:
    """Whether a tenth of an image lies well outside the range, or the image keeps under a twelfth of its levels."""
    black, low, high, white = levels
    width = used[1] - used[0]
    saturated = high > used[1] + width / 20 or low < used[0] - width / 20
    return white > black and (saturated or white - black < width / 12)


def range_text(ends: Range) -> str:
    return "{:g} to {:g}".format(*ends)


def levels(samples: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> list[float]:
    """The values below which 0.1%, 10%, 90% and 99.9% of the image lie."""
    values = real_values(samples, valid)
    black, white = span(values)
    return [black, *np.quantile(values, [0.1, 0.9]).tolist(), white] if len(values) else [0, 0, 0, 0]


def real_values(samples: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
    """An even selection of the H×W×C samples that hold data, with a row for each pixel."""
    count = samples[:, :, 0].size if valid is None else np.count_nonzero(valid)
    step, seen, parts = count * samples.shape[2] // 2**20 * 6 + 1, 0, []
    for rows in strips(samples.shape):
        pixels = samples[rows].reshape(-1, samples.shape[2])
        places = np.arange(len(pixels)) if valid is None else np.flatnonzero(valid[rows])
        parts.append(pixels[places[-seen % step :: step]])
        seen += len(places)
    some = np.concatenate(parts, dtype=np.float64)
    return np.asarray(some[np.isfinite(some).all(1)])


def span(values: NDArray[np.float64]) -> Range:
    """From the darkest to the brightest of N×C values, less 0.1% of the pixels at each end, and at least one."""
    if not len(values):
        return 0, 0
    black, white = _ends(values)
    if black == white:  # a few spots on an even ground
        spots = values[(values != black).any(1)]
        low, high = _ends(spots) if len(spots) > 2 else (min(black, 0), white)
        return min(low, black), max(high, white)
    return black, white


def _ends(values: NDArray[np.float64]) -> Range:
    stray = min(max(len(values) // 1000, 1), (len(values) - 1) // 2)
    return float(np.partition(values.min(1), stray)[stray]), float(np.partition(values.max(1), -1 - stray)[-1 - stray])


def to_rgb(
    samples: NDArray[Any], value_range: Ranges = None, valid: NDArray[np.bool_] | None = None, origin: object = None
) -> Pixels:
    """H×W or H×W×C samples as H×W×3 bytes. Those that are not `valid` are black."""
    samples = np.atleast_3d(samples)
    samples = samples[:, :, : 3 if samples.shape[2] >= 3 else 1]
    if samples.dtype in (np.uint8, bool):
        ends = None
    elif isinstance(value_range, ModelRanges):
        ends = value_range.choose(levels(samples, valid), samples.dtype, origin or "The image")
    else:
        ends = value_range or _full_range(span(real_values(samples, valid)), samples.dtype)
    return by_strips(partial(_as_bytes, ends), samples, valid)


def _as_bytes(ends: Range | None, samples: NDArray[Any], valid: NDArray[np.bool_] | None) -> Pixels:
    if samples.dtype == bool:
        samples = samples * np.uint8(255)
    if ends:
        black, white = ends
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.subtract(samples, black, dtype=np.result_type(samples, np.float32))
            scaled *= 255 / (white - black)
        samples = np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)
    if valid is not None:
        samples = samples * valid[:, :, None]
    return np.ascontiguousarray(samples) if samples.shape[2] == 3 else np.repeat(samples, 3, axis=2)


def _full_range(ends: Range, dtype: np.dtype[Any]) -> Range:
    """For want of a known range: 0 to 1, or that of the fewest bits, from 8 up, that hold the image."""
    low, high = ends
    white = 1 if dtype.kind == "f" and high < 2 else 2 ** max(int(max(high, 0)).bit_length(), 8) - 1
    return (-float(2 ** np.ceil(np.log2(-low))) if low < -white / 8 else 0), white
