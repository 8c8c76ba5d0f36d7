"""What the annotation formats share: reading their files, and checking and filling polygons."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as run_lengths

from copt_uda.errors import UserError

MAX_BYTES = 1_000_000_000
OVERHANG = 0.1
"""How far past an image's edge a point may lie, as a share of its side. Tools let outlines overshoot a little."""
AGAIN = "Correct it, or export the labels again."

Points = NDArray[np.floating[Any]]


def check_length(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} has more than {MAX_BYTES:,} bytes, the limit. Split it, and list the parts as sets.")


def read_json(path: Path, compact: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """`compact` replaces each object as soon as it is parsed."""
    try:
        check_length(path)
        return json.loads(path.read_bytes(), object_hook=compact)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path} is malformed or cut off at line {error.lineno}, column {error.colno}: {error.msg}. {AGAIN}"
        ) from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} is nested too deeply, or holds a number that is too long. {AGAIN}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def as_points(numbers: Any, where: str, least: int) -> Points:
    """N×2, from x and y in turn or in pairs."""
    try:
        points = np.asarray(numbers, np.float64)
        if points.shape[1:] in ((), (2,)) and points.size >= 2 * least and np.isfinite(points).all():
            return points.reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UserError(f"{where} needs at least {least} points, each with a number for x and for y. {AGAIN}")


def check_inside(points: Points, size: tuple[int, int], where: str) -> None:
    (left, top), (right, bottom), (width, height) = points.min(0).tolist(), points.max(0).tolist(), size
    beyond = max(-left, right - width) > OVERHANG * width + 2 or max(-top, bottom - height) > OVERHANG * height + 2
    if beyond or min(right, bottom) < 0 or left > width or top > height:
        raise UserError(
            f"{where} lies outside its image of {width}×{height}: it reaches from ({left:g}, {top:g}) to "
            f"({right:g}, {bottom:g}). Check that it was drawn on this image, at this size, and clip or remove it."
        )


def filled(polygons: Sequence[Points], size: tuple[int, int]) -> NDArray[np.bool_]:
    """The pixels whose centres lie in any of the polygons."""
    parts = run_lengths.frPyObjects([points.ravel().tolist() for points in polygons], size[1], size[0])
    return np.asarray(run_lengths.decode(run_lengths.merge(parts))).view(bool)


def canvas(size: tuple[int, int]) -> NDArray[np.uint8]:
    """All of the first class, and column by column in memory, as pycocotools' masks are."""
    return np.zeros(size[::-1], np.uint8, order="F")
