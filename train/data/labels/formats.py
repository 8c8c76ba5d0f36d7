"""The label formats, by the ending of their files' names."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from copt_uda.io.images import IMAGE_SUFFIXES
from copt_uda.io.raster import Header

from . import coco, labelme, masks, yolo
from .encoding import LabelEncoding, Labels, Reader


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    read: Callable[[Path, LabelEncoding, Header], Labels]
    without_file: Literal["refused", "left out", "empty"]
    """What becomes of an image that has no label file, in the source and in val."""


MASKS = Format(IMAGE_SUFFIXES, masks.read, "refused")
FILE_PER_IMAGE = (
    MASKS,
    Format((".json",), labelme.read, "left out"),
    Format((".txt",), yolo.read, "empty"),
)
"""For `labels` that is a folder. Of several formats in a folder, the first is used."""

FILE_PER_SET: dict[str, Callable[[Path], list[tuple[str, Reader | None]]]] = {
    ".json": coco.readers,
}
"""For `labels` that is a file: what gives each image's name in it, with a reader unless it has no shape."""
