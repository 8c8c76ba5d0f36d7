"""Where a GeoTIFF lies on the ground, and how much of it one pixel covers."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .raster import Geo, PixelSize

_SCALE, _TIE_POINT, _TRANSFORMATION, _KEYS, _NUMBERS, _TEXTS = 33550, 33922, 34264, 34735, 34736, 34737
_MODEL_KEY, _GEOGRAPHIC_KEY, _PROJECTION_KEY, _UNIT_KEY, _UNIT_SIZE_KEY = 1024, 2048, 3072, 3076, 3077
_GEOGRAPHIC_MODEL = 2
_METRES_IN_UNIT = {9002: 0.3048, 9003: 1200 / 3937, 9036: 1000}
_MERCATOR_CODES = (3395, 3785, 3857)
_EARTH_RADIUS = 6_378_137


def placement(geo: Geo) -> NDArray[np.float64] | None:
    """The 2×3 matrix that takes a pixel's (x, y, 1) to the file's coordinates."""
    matrix, scale, tie = (_values(geo, code) for code in (_TRANSFORMATION, _SCALE, _TIE_POINT))
    if len(matrix) == 16:
        return np.reshape(matrix, (4, 4))[:2, [0, 1, 3]]
    if len(scale) < 2 or len(tie) != 6:
        return None
    return np.array([[scale[0], 0, tie[3] - tie[0] * scale[0]], [0, -scale[1], tie[4] + tie[1] * scale[1]]])


def pixel_size_of(geo: Geo | None, size: tuple[int, int]) -> PixelSize | None:
    """In metres on the ground, at the middle of an image of `size`. A file that names no unit is in metres."""
    if not geo or (matrix := placement(geo)) is None or not np.isfinite(matrix).all():
        return None
    keys, north = _keys(geo), float(matrix[1] @ [size[0] / 2, size[1] / 2, 1])
    names = str(_values(geo, _TEXTS))
    if keys.get(_MODEL_KEY) == _GEOGRAPHIC_MODEL or (_GEOGRAPHIC_KEY in keys and _MODEL_KEY not in keys):
        metres = math.radians(_EARTH_RADIUS) * np.array([[math.cos(math.radians(north))], [1]])
    elif keys.get(_PROJECTION_KEY) in _MERCATOR_CODES or re.search("(pseudo|web).mercator", names, re.I):
        metres = np.array(1 / np.cosh(north / _EARTH_RADIUS))  # its metres are true only at the equator
    else:
        metres = np.array(keys.get(_UNIT_SIZE_KEY) or _METRES_IN_UNIT.get(keys.get(_UNIT_KEY, 0), 1))
    across, down = np.hypot(*(metres * matrix[:, :2])).tolist()
    return (across, down) if across and down else None


def _values(geo: Geo, code: int) -> list[Any]:
    return next((np.ravel(value).tolist() for tag, _, _, value in geo if tag == code), [])


def _keys(geo: Geo) -> dict[int, Any]:
    """Those of the file's GeoKeys that hold a number."""
    directory, numbers, keys = _values(geo, _KEYS), _values(geo, _NUMBERS), {}
    for start in range(4, len(directory) - 3, 4):
        key, place, _, value = directory[start : start + 4]
        if not place:
            keys[key] = value
        elif place == _NUMBERS and value < len(numbers):
            keys[key] = numbers[value]
    return keys
