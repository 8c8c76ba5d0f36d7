"""How an image reaches a network. A model file stores this, so prediction equals validation."""

import re
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from ..io.images import Pixels, Range
from ..schema import Schema

Side = Annotated[int, Field(ge=1, le=16384)]
Size = tuple[Side, Side]
"""Width and height."""


class Preprocessing(Schema):
    size: Size | None
    """Images are resized to fit this, keeping their shape. None leaves them as they are."""
    window: int | None = Field(ge=2)
    """The side of the sliding windows. None predicts on the whole image at once."""
    range: Range | None = None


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


def needs_antialiasing(old_width: int, new_width: int) -> bool:
    """Bilinear resizing, as in the paper, skips pixels once it shrinks by more than half."""
    return 2 * new_width < old_width - 1


def resize_image(image: Pixels, size: tuple[int, int]) -> Pixels:
    if image.shape[1::-1] == size:
        return image
    method = cv2.INTER_AREA if needs_antialiasing(image.shape[1], size[0]) else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=method), np.uint8)
