"""Predictions as label values and as pictures."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..classes import ClassSet
from ..io.images import Pixels


def to_values(rows: Pixels, classes: ClassSet) -> NDArray[np.unsignedinteger[Any]]:
    """Positions in the class set as the data set's label values."""
    values: NDArray[Any] = np.array(classes.values, np.uint8 if max(classes.values) < 256 else np.uint16)
    return values[rows]


def mask_image(rows: Pixels, classes: ClassSet) -> Image.Image:
    """A palette image of the label values, or a 16-bit grey one if they go beyond 255."""
    image = Image.fromarray(to_values(rows, classes))
    if image.mode == "L":
        palette = np.zeros((256, 3), np.uint8)
        palette[list(classes.values)] = classes.colours
        image.putpalette(palette.tobytes())
    return image


def colourise(rows: Pixels, classes: ClassSet) -> Pixels:
    """Class colours, with black for ignored pixels."""
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(classes)] = classes.colours
    return palette[rows]


def overlay(image: Pixels, rows: Pixels, classes: ClassSet) -> Pixels:
    return np.asarray(cv2.addWeighted(image, 0.5, colourise(rows, classes), 0.5, 0), np.uint8)
