"""LabelMe JSON: one file for each image. It pairs by its own name, so the `imagePath` in it is never used."""

import base64
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from copt_uda.errors import UserError
from copt_uda.io.raster import Header, check_size

from .encoding import UNDRAWN, LabelEncoding, Labels
from .shapes import AGAIN, OTHER_JSON, as_points, check_inside, finished, read_json

_LEAST_POINTS = {"polygon": 3, "oriented_rectangle": 4, "rotation": 4, "point": 1, "points": 1}
_LEAST_POINTS |= dict.fromkeys(["rectangle", "circle", "mask", "line", "linestrip"], 2)
LINE_WIDTH, POINT_RADIUS = 10, 5
"""As in LabelMe's own export."""


def read(path: Path, encoding: LabelEncoding, image: Header) -> Labels:
    """Later shapes cover earlier ones. LabelMe shows photos upright."""
    content = read_json(path)
    if isinstance(content, dict) and "annotations" in content and "images" in content:
        raise UserError(f"{path} is a COCO file. Name the file itself as `labels`.")
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise UserError(f"{path} {OTHER_JSON}")
    size = content.get("imageWidth") or image.size[0], content.get("imageHeight") or image.size[1]
    if size != image.size:
        raise UserError(
            f"{path} was drawn on an image of {size[0]}×{size[1]}, but its image is {image.size[0]}×"
            f"{image.size[1]}. Use the images that were annotated."
        )
    canvas = Image.new("I", image.size, UNDRAWN)
    for number, shape in enumerate(content["shapes"], 1):
        where = f"{path}: shape {number}"
        if not isinstance(shape, dict) or not isinstance(shape.get("label"), str | int):
            raise UserError(f"{where} has no label. {AGAIN}")
        _paint(canvas, shape, encoding.index_of(str(shape["label"]), where), where)
    first_class_drawn = any(encoding.is_first_class(str(shape["label"])) for shape in content["shapes"])
    return finished(np.asarray(canvas), encoding, first_class_drawn)


def _paint(canvas: Image.Image, shape: dict[str, Any], index: int, where: str) -> None:
    kind = str(shape.get("shape_type") or "polygon")
    if kind not in _LEAST_POINTS:
        raise UserError(f"{where} is a {kind[:40]!r}, which is none of {', '.join(_LEAST_POINTS)}. {AGAIN}")
    points = as_points(shape.get("points"), where, _LEAST_POINTS[kind])
    check_inside(points[:1] if kind == "circle" else points, canvas.size, where)
    pen, corners = ImageDraw.Draw(canvas), [(x, y) for x, y in points.tolist()]
    if kind == "rectangle":
        pen.rectangle([*points.min(0).tolist(), *points.max(0).tolist()], index)
    elif kind == "circle":
        pen.circle(corners[0], min(math.dist(*corners[:2]), 2 * sum(canvas.size)), index)
    elif kind in ("line", "linestrip"):
        pen.line(corners, index, LINE_WIDTH, "curve")
    elif kind in ("point", "points"):
        for corner in corners:
            pen.circle(corner, POINT_RADIUS, index)
    elif kind == "mask":
        left, top = points.min(0).round().astype(int).tolist()
        canvas.paste(index, (left, top), _patch(shape.get("mask"), where))
    else:
        pen.polygon(corners, index, index)


def _patch(encoded: Any, where: str) -> Image.Image:
    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as patch:
            check_size(patch.size, where)
            return Image.fromarray(np.asarray(patch.convert("L")) > 0)
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError):
        raise UserError(f"{where} has a mask that is not a PNG in base64. {AGAIN}") from None
