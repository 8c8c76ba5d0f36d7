"""YOLO segmentation text: one file for each image, with a class number and a polygon on each line."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError
from copt_uda.io.files import read_text
from copt_uda.io.raster import Header

from .encoding import UNDRAWN, LabelEncoding, Labels, UnknownLabelError
from .shapes import AGAIN, Points, as_points, box_corners, check_inside, finished, within_limit

_ROUNDING = 0.05
"""In pixels. With few decimals, a point on a pixel's edge is written as just short of it."""


def read(path: Path, encoding: LabelEncoding, image: Header) -> Labels:
    """As in Ultralytics, photos are upright, smaller polygons cover larger ones, and each includes its outline."""
    shapes = []
    for number, line in enumerate(read_text(within_limit(path)).splitlines(), 1):
        if words := line.split():
            where = f"{path}: line {number}"
            index = _class_index(words[0], encoding, where)
            points = _polygon(words[1:], index, where) * image.size
            check_inside(points, image.size, where)
            x, y = points.T
            shapes.append((abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)), index, points))
    canvas = Image.new("I", image.size, UNDRAWN)
    pen = ImageDraw.Draw(canvas)
    for _, index, points in sorted(shapes, key=lambda shape: -shape[0]):
        corners = [(x, y) for x, y in np.floor(points + _ROUNDING).tolist()]
        pen.polygon(corners, index)
        for edge in pairwise([*corners, corners[0]]):
            pen.line([max(edge), min(edge)], index)  # from the right, Pillow picks the pixels that OpenCV does
    return finished(np.asarray(canvas), encoding, any(index == 0 for _, index, _ in shapes))


def _polygon(numbers: list[str], index: int, where: str) -> Points:
    if len(numbers) % 2:  # a prediction ends with its confidence
        numbers = numbers[:-1]
    if len(numbers) == 4 and index != IGNORE:
        raise UserError(
            f"{where} is a box, not a polygon. Export the labels as YOLO segmentation, or ignore its class."
        )
    points = as_points(numbers, where, 2 if len(numbers) == 4 else 3)
    if np.abs(points).max() > 2:
        raise UserError(f"{where} lies outside its image: x and y are shares of its sides, from 0 to 1. {AGAIN}")
    return box_corners(points[0] - points[1] / 2, points[1]) if len(points) == 2 else points


def _class_index(typed: str, encoding: LabelEncoding, where: str) -> int:
    whole = re.fullmatch(r"([0-9]{1,9})(\.0*)?", typed)
    if not whole:
        raise UserError(
            f"{where} starts with {typed[:30]!r}. Write a class number, then x and y in turn, with spaces. {AGAIN}"
        )
    indices = dict(enumerate(encoding.indices.values())) if encoding.kind == "colours" else encoding.indices
    if int(whole[1]) not in indices and not encoding.ignore_rest:
        fix = (
            "Give its set `classes: [NAME, …]`, in the order of YOLO's `names`, or name the number under its `ignore`."
        )
        raise UnknownLabelError(f"{where} has the unknown class {whole[1]}. {fix}", [whole[1]])
    return indices.get(int(whole[1]), IGNORE)
