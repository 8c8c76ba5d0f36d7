"""Reading label files as class rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError, listing
from copt_uda.io.images import Pixels, decode, is_deep, open_image, orientation, upright


def histogram(values: Pixels) -> NDArray[np.int64]:
    """How often each of the 256 byte values occurs."""
    return np.array(Image.fromarray(values).histogram(), np.int64)


@dataclass(frozen=True)
class Coding:
    """What the values in a kind of label file stand for."""

    rows: Mapping[int, int]
    """Every value that may occur, with its class row or IGNORE. Colours are packed as 0xRRGGBB."""
    fix: str
    """What to tell a user whose file holds some other value."""
    kind: Literal["values", "colours", "red"] = "values"

    def read(self, path: str) -> Pixels:
        with open_image(Path(path)) as image:
            values = upright(self._values(image, path), orientation(image))
        if values.dtype == np.uint8:
            self._check(np.flatnonzero(histogram(values)), path)
            return np.asarray(cv2.LUT(values, self._table[:256]), np.uint8)
        try:
            found = np.flatnonzero(np.bincount(values.ravel())) if values.max() < 2**24 else np.unique(values)
        except (ValueError, TypeError):  # negative or fractional
            found = np.unique(values)
        self._check(found, path)
        return self._table[values.astype(np.int32, copy=False)]

    @cached_property
    def _table(self) -> Pixels:
        table = np.full(max(256, max(self.rows) + 1), IGNORE, np.uint8)
        table[list(self.rows)] = list(self.rows.values())
        return table

    def _values(self, image: Image.Image, path: str) -> NDArray[Any]:
        if image.format in ("JPEG", "MPO"):
            raise UserError(f"{path} is a JPEG, whose compression changes label values. Export the mask as PNG.")
        if self.kind == "colours":
            rgb = np.asarray(image.convert("RGB"), np.int32)
            return rgb[:, :, 0] << 16 | rgb[:, :, 1] << 8 | rgb[:, :, 2]
        if image.mode == "P":
            return np.asarray(image)
        if image.mode == "1":
            return np.asarray(image.convert("L")).clip(0, 255 if self.rows.get(255, IGNORE) != IGNORE else 1)
        values = decode(image)
        if values.ndim == 2:
            return values
        if self.kind != "red" and (values != values[:, :, :1]).any():
            depth = "16-bit " if is_deep(image) else ""
            raise UserError(f"{path} is a {depth}colour image, where label values were expected. {self.fix}")
        return values[:, :, 0]

    def _check(self, found: NDArray[Any], path: str) -> None:
        if unknown := [value for value in found.tolist() if value not in self.rows]:
            names = [f"#{value:06x}" for value in unknown] if self.kind == "colours" else unknown
            raise UserError(f"{path} holds the unknown label {listing(names)}. {self.fix}")
