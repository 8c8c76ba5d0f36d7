"""Telling the masks, overlays and confidence maps that copt-uda wrote from all other files, by a mark inside each."""

import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import UserError
from .images import read_raster

MARK = "Model-labelled by copt-uda"
OVERLAY_ENDING = "_overlay.jpg"
NAMES_ENDING = ".aux.xml"
_MARKED = re.compile(MARK.encode() + rb"(, CRC [0-9a-f]{8})?")
_HEADER_BYTES = 1024


def mark_of(values: NDArray[Any]) -> str:
    """The mark for a lossless file. Editors keep comments, so it also says what the pixels were."""
    return f"{MARK}, CRC {zlib.crc32(np.ascontiguousarray(values).data):08x}"


def is_result(path: Path) -> bool:
    """Whether copt-uda wrote this file, which is therefore no photo. Only its first bytes are read."""
    return bool(_mark_in(path))


def is_replaceable(path: Path) -> bool:
    """Whether this is a result that nobody has worked on since."""
    mark = _mark_in(path)
    if not mark or path.name.endswith((OVERLAY_ENDING, NAMES_ENDING)):
        return mark == MARK
    try:
        return mark == mark_of(read_raster(path).samples)
    except UserError:
        return False


def _mark_in(path: Path) -> str | None:
    try:
        with path.open("rb", buffering=0) as file:
            match = _MARKED.search(file.read(_HEADER_BYTES))
    except OSError:
        return None
    return match[0].decode() if match else None
