"""Telling the masks, overlays and confidence maps that copt-uda wrote from all other files, by a mark inside each."""

import re
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

MARK = "Model-labelled by copt-uda"
OVERLAY_ENDING = "_overlay.jpg"
OVERLAY_QUALITY = 90
_MARKED = re.compile(MARK.encode() + rb"(, CRC [0-9a-f]{8})?")
_HEADER_BYTES = 1024
_PAIR_SECONDS = 60


def mark_of(values: NDArray[Any]) -> str:
    """The mark for a lossless file. Editors keep comments, so it also says what the pixels were."""
    return f"{MARK}, CRC {zlib.crc32(np.ascontiguousarray(values).data):08x}"


def is_result(path: Path) -> bool:
    """Whether copt-uda wrote this file, which is therefore no photo. Only its first bytes are read."""
    return bool(_mark_in(path) or _released_pair(path))


def is_replaceable(path: Path) -> bool:
    """Whether this is a result that nobody has worked on since."""
    mark = _mark_in(path)
    if not mark:
        times = [file.stat().st_mtime for file in _released_pair(path)]
        return bool(times) and max(times) - min(times) < _PAIR_SECONDS
    try:
        return mark == (MARK if path.name.endswith(OVERLAY_ENDING) else mark_of(_values_in(path)))
    except (OSError, ValueError, SyntaxError, RuntimeError):
        return False


def _values_in(path: Path) -> NDArray[Any]:
    if path.suffix == ".tif":
        return tifffile.imread(path)
    with Image.open(path) as image:
        return np.asarray(image)


def _mark_in(path: Path) -> str | None:
    try:
        with path.open("rb", buffering=0) as file:
            found = _MARKED.search(file.read(_HEADER_BYTES))
    except OSError:
        return None
    return found[0].decode() if found else None


def _released_pair(path: Path) -> list[Path]:
    """Version 0.2.0 left no mark. It wrote a palette or 16-bit mask, and a bare overlay of one size and quality."""
    stem = path.name.removesuffix(OVERLAY_ENDING if path.name.endswith(OVERLAY_ENDING) else ".png")
    pair = [path.with_name(f"{stem}.png"), path.with_name(stem + OVERLAY_ENDING)]
    if path not in pair or not all(file.is_file() for file in pair):
        return []
    try:
        with Image.open(pair[0]) as mask, Image.open(pair[1]) as overlay:
            Image.new("RGB", (1, 1)).save(sample := BytesIO(), "JPEG", quality=OVERLAY_QUALITY)
            tables = [getattr(image, "quantization", None) for image in (overlay, Image.open(sample))]
            bare = not mask.info and all(str(key).startswith("jfif") for key in overlay.info)
            alike = mask.mode in ("P", "I;16") and mask.size == overlay.size and tables[0] == tables[1]
    except (OSError, ValueError, Image.DecompressionBombError):
        return []
    return pair if bare and alike else []
