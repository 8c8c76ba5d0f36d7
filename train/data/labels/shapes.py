"""What the annotation formats share: reading their files, checking points, and the pixels that no shape covers."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError
from copt_uda.io.raster import Header

from .encoding import UNDRAWN, Clue, LabelEncoding, Labels

MAX_BYTES = 1_000_000_000
OVERHANG = 0.1
"""How far past an image's edge a point may lie, as a share of its side. Tools let outlines overshoot a little."""
AGAIN = "Correct it, or export the labels again."
EXPORT = "Export the labels from the annotation tool as COCO JSON (with polygons), or as PNG masks."
OTHER_JSON = f"is neither COCO JSON (images, annotations, categories) nor LabelMe JSON (shapes). {EXPORT}"

Points = NDArray[np.floating[Any]]


def within_limit(path: Path) -> Path:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} has more than {MAX_BYTES:,} bytes, the limit. Split it, and list the parts as sets.")
    return path


def read_json(path: Path, compact: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """`compact` replaces each object as soon as it is parsed."""
    try:
        return json.loads(within_limit(path).read_bytes(), object_hook=compact)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path} is malformed or cut off at line {error.lineno}, column {error.colno}: {error.msg}. {AGAIN}"
        ) from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} is nested too deeply, or holds a number that is too long. {AGAIN}") from None


def as_points(numbers: Any, where: str, least: int) -> Points:
    """N×2, from x and y in turn or in pairs."""
    try:
        points = np.asarray(numbers, np.float64)
        if points.shape[1:] in ((), (2,)) and points.size >= 2 * least and np.isfinite(points).all():
            return points.reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UserError(f"{where} needs at least {least} points, each with a number for x and for y. {AGAIN}")


def box_corners(corner: Points, sides: Points) -> Points:
    return np.asarray(corner + sides * np.array([[0, 0], [1, 0], [1, 1], [0, 1]]))


def check_inside(points: Points, size: tuple[int, int], where: str) -> None:
    (left, top), (right, bottom), (width, height) = points.min(0).tolist(), points.max(0).tolist(), size
    beyond = max(-left, right - width) > OVERHANG * width + 2 or max(-top, bottom - height) > OVERHANG * height + 2
    if beyond or min(right, bottom) < 0 or left > width or top > height:
        raise UserError(
            f"{where} lies outside its image of {width}×{height}: it reaches from ({left:g}, {top:g}) to "
            f"({right:g}, {bottom:g}). Check that it was drawn on this image, at this size, and clip or remove it."
        )


def finished(canvas: NDArray[Any], encoding: LabelEncoding, first_class_drawn: bool) -> Labels:
    """The labels of a canvas on which all shapes are drawn."""
    undrawn, fill = canvas == UNDRAWN, encoding.undrawn or 0
    clues = Clue.FIRST_CLASS_DRAWN if first_class_drawn else Clue.NONE
    if encoding.empty == "background" and undrawn.all():
        fill = 0 if fill == IGNORE else fill
    elif _more_than_slivers(undrawn):
        clues |= Clue.UNDRAWN_AREA
    indices = canvas.astype(np.uint8)
    np.copyto(indices, np.uint8(fill), where=undrawn)
    return Labels(np.ascontiguousarray(indices), clues)


def no_shapes(encoding: LabelEncoding, image: Header) -> Labels:
    return finished(np.full(image.size[::-1], UNDRAWN, np.uint16), encoding, False)


def _more_than_slivers(undrawn: NDArray[np.bool_]) -> bool:
    """Whether 1% of the squares of a grid are wholly undrawn. Their side is 1% of the image's, and 4 pixels or more."""
    side = min(max(4, max(undrawn.shape) // 100), *undrawn.shape)
    down, across = undrawn.shape[0] // side, undrawn.shape[1] // side
    squares = undrawn[: down * side, : across * side].reshape(down, side, across, side)
    return bool(np.asarray(squares.all(1)).all(2).mean() > 0.01)
