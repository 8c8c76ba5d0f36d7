"""YOLO segmentation text: one file for each image, with a class number and a polygon on each line."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError
from copt_uda.io.files import read_text
from copt_uda.io.raster import Header

from .masks import LabelEncoding, Mask, Sign
from .shapes import AGAIN, as_points, canvas, check_inside, check_length, filled


class YoloDrawing(NamedTuple):
    path: str | None
    """None for an image without objects, which needs no file."""
    own_classes: bool

    def draw(self, encoding: LabelEncoding, image: Header) -> Mask:
        """Smaller polygons cover larger ones, as in Ultralytics' trainer, which also reads photos upright."""
        shapes = []
        for where, (number, *numbers) in self._lines():
            row = _row(number, encoding, where)
            if len(numbers) == 4:
                raise UserError(f"{where} is a box, not a polygon. Export the labels as YOLO segmentation.")
            points = as_points(numbers, where, 3)
            if points.max() > 2:
                raise UserError(
                    f"{where} lies outside its image: x and y are shares of its sides, from 0 to 1. {AGAIN}"
                )
            points = points.clip(-2) * image.size
            check_inside(points, image.size, where)
            x, y = points.T
            shapes.append((abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)), row, points))
        rows = canvas(image.size)
        for _, row, points in sorted(shapes, key=lambda shape: -shape[0]):
            np.copyto(rows, np.uint8(row), where=filled([points], image.size))
        on_first = not self.own_classes and any(row == 0 for _, row, _ in shapes)
        return Mask(np.ascontiguousarray(rows), Sign.FIRST_CLASS if on_first else Sign.NONE)

    def _lines(self) -> list[tuple[str, list[str]]]:
        if self.path is None:
            return []
        path = Path(self.path)
        if path.exists():
            check_length(path)
        lines = enumerate(read_text(path).splitlines(), 1)
        return [(f"{path}: line {number}", line.split()) for number, line in lines if line.strip()]


def _row(typed: str, encoding: LabelEncoding, where: str) -> int:
    whole = re.fullmatch(r"([0-9]{1,9})(\.0*)?", typed)
    if not whole:
        raise UserError(
            f"{where} starts with {typed[:30]!r}. Write a class number, then x and y in turn, with spaces. {AGAIN}"
        )
    rows = dict(enumerate(encoding.indices.values())) if encoding.kind == "colours" else encoding.indices
    if int(whole[1]) not in rows and not encoding.rest:
        raise UserError(
            f"{where} has the unknown class {whole[1]}. Give its set `classes: [NAME, …]`, in the order of YOLO's "
            "`names`, or name the number under its `ignore`."
        )
    return rows.get(int(whole[1]), IGNORE)
