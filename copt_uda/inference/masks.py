"""Predictions as label values and as pictures."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..classes import IGNORE, ClassSet, class_key
from ..io.images import Pixels
from ..io.large import by_strips

Mask = NDArray[np.unsignedinteger[Any]]
BACKGROUNDS = ("background", "bg", "none", "other", "rest")
"""The names of classes that an overlay leaves unpainted."""


class Labels(NamedTuple):
    indices: Pixels
    """Each pixel's class index, or IGNORE."""
    confidence: NDArray[np.float32] | None = None
    """The probability of that class."""

    def where(self, valid: NDArray[np.bool_] | None) -> "Labels":
        """With no class for the pixels that hold no data."""
        if valid is None:
            return self
        confidence = None if self.confidence is None else by_strips(np.multiply, self.confidence, valid)
        return Labels(ignoring_no_data(self.indices, valid), confidence)


def ignoring_no_data(indices: Pixels, valid: NDArray[np.bool_]) -> Pixels:
    return by_strips(lambda strip, kept: np.where(kept, strip, np.uint8(IGNORE)), indices, valid)


def no_class_value(classes: ClassSet) -> int:
    """The highest value of a mask's type that is no class."""
    highest = 255 if max(classes.values) < 256 else 65535
    return next(value for value in range(highest, -1, -1) if value not in classes.values)


def to_values(indices: Pixels, classes: ClassSet, unlabelled: int | None = None) -> Mask:
    """Class indices as the data set's label values. IGNORE becomes `unlabelled`."""
    rest = no_class_value(classes) if unlabelled is None else unlabelled
    values = [*classes.values, *[rest] * (256 - len(classes))]
    table: Mask = np.array(values, np.uint8 if max(values) < 256 else np.uint16)
    return by_strips(table.__getitem__, indices)


def colourise(indices: Pixels, classes: ClassSet) -> Pixels:
    """Class colours, with black for ignored pixels."""
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(classes)] = classes.colours
    return palette.take(indices, axis=0)


def overlay(image: Pixels, indices: Pixels, classes: ClassSet) -> Pixels:
    """The image, half covered by the class colours. The background and ignored pixels stay as they are."""
    painted = np.zeros(256, bool)
    painted[: len(classes)] = [class_key(name) not in BACKGROUNDS for name in classes.names]
    photo, colours = Image.fromarray(image), Image.fromarray(indices)
    colours.putpalette(np.array(classes.colours, np.uint8).tobytes())
    blend = Image.blend(photo, colours.convert("RGB"), 0.5)
    return np.array(Image.composite(blend, photo, Image.fromarray(painted[indices])))
