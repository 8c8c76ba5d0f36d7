"""Scaling 16-bit, 32-bit and floating-point samples to bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .raster import Pixels

Range = tuple[float, float]
"""The values that stand for black and white in images deeper than 8 bits."""
Ranges = Range | list[Range] | None
"""Of a list, an image gets the first, unless another fits it much better."""


def real_values(samples: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
    """An even selection of the H×W×C samples that hold data, with a row for each pixel."""
    pixels = samples.reshape(-1, samples.shape[2]) if valid is None else samples[valid]
    some = pixels[:: pixels.size // 2**20 * 6 + 1].astype(np.float64)
    return some[np.isfinite(some).all(1)]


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


def to_rgb(samples: NDArray[Any], value_range: Ranges = None, valid: NDArray[np.bool_] | None = None) -> Pixels:
    """H×W or H×W×C samples as H×W×3 bytes. Deep ones are scaled from `deep_range`; those not `valid` are black."""
    samples = np.atleast_3d(samples)
    samples = samples[:, :, : 3 if samples.shape[2] >= 3 else 1]
    if samples.dtype == bool:
        samples = samples * np.uint8(255)
    if samples.dtype != np.uint8:
        if isinstance(value_range, list):
            value_range = _fitting(span(real_values(samples, valid)), value_range)
        black, white = value_range or _full_range(span(real_values(samples, valid)), samples.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.subtract(samples, black, dtype=np.result_type(samples, np.float32))
            scaled *= 255 / (white - black)
        samples = np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)
    if valid is not None:
        samples = samples * valid[:, :, None]
    return np.ascontiguousarray(samples) if samples.shape[2] == 3 else np.repeat(samples, 3, axis=2)


def _fitting(ends: Range, ranges: list[Range]) -> Range:
    fits = [
        max(min(ends[1], white) - max(ends[0], black), 0) / (max(ends[1], white) - min(ends[0], black))
        for black, white in ranges
    ]
    return ranges[int(np.argmax(fits)) if max(fits) > 2 * fits[0] else 0]


def _full_range(ends: Range, dtype: np.dtype[Any]) -> Range:
    """For want of a known range: 0 to 1, or that of the fewest bits, from 8 up, that hold the image."""
    low, high = ends
    white = 1 if dtype.kind == "f" and high < 2 else 2 ** max(int(max(high, 0)).bit_length(), 8) - 1
    return (-float(2 ** np.ceil(np.log2(-low))) if low < -white / 8 else 0), white
