"""The label formats, by the ending of their files' names."""

from collections.abc import Callable
from pathlib import Path

from copt_uda.io.images import IMAGE_SUFFIXES
from copt_uda.io.raster import Header

from . import coco, labelme, masks, yolo
from .encoding import LabelEncoding, Labels, Reader

FILE_PER_IMAGE: dict[tuple[str, ...], Callable[[Path, LabelEncoding, Header], Labels]] = {
    IMAGE_SUFFIXES: masks.read,
    (".json",): labelme.read,
    (".txt",): yolo.read,
}
"""For `labels` that is a folder: what reads one file. Of several formats in a folder, the first is used."""

FILE_PER_SET: dict[str, Callable[[Path], list[tuple[str, Reader | None]]]] = {
    ".json": coco.readers,
}
"""For `labels` that is a file: what gives each image's name in it, with a reader unless it has no shape."""
