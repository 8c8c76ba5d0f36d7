"""Many images' masks as one COCO file, for correcting in an annotation tool."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as run_lengths

from ..classes import IGNORE, ClassSet
from ..errors import UserError
from ..io.files import write_text
from ..io.images import Pixels
from ..io.results import mark_of


class CocoFile:
    """Each class of an image is one run-length mask with `iscrowd`, the form in which CVAT holds masks."""

    def __init__(self, path: Path, inputs: Sequence[Path], overwrite: bool):
        if path.suffix.lower() != ".json":
            raise UserError(f"--coco needs a file name that ends in .json, not {path}.")
        if path.exists() and not _is_untouched(path):
            raise UserError(f"{path} exists, and copt-uda did not write it or it changed since. Choose another --coco.")
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Choose another --coco, or pass --overwrite.")
        self.path = path
        self.folder = os.path.commonpath([(one if one.is_dir() else one.parent).absolute() for one in inputs])
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []

    def add(self, image: Path, indices: Pixels) -> None:
        (height, width), number = indices.shape, len(self.images) + 1
        name = Path(os.path.relpath(image, self.folder)).as_posix()
        self.images.append({"id": number, "file_name": name, "width": width, "height": height})
        by_columns = np.asfortranarray(indices)
        for index in np.unique(indices[indices != IGNORE]).tolist():
            runs = run_lengths.encode((by_columns == index).view(np.uint8))
            self.annotations.append(
                {
                    "id": len(self.annotations) + 1,
                    "image_id": number,
                    "category_id": index + 1,
                    "segmentation": {"size": [height, width], "counts": runs["counts"].decode()},
                    "area": int(run_lengths.area(runs)),
                    "bbox": run_lengths.toBbox(runs).tolist(),
                    "iscrowd": 1,
                }
            )

    def write(self, classes: ClassSet) -> None:
        categories = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(classes.names, 1)]
        content = {"licenses": [], "categories": categories, "images": self.images, "annotations": self.annotations}
        write_text(self.path, json.dumps({"info": _info(content), **content}))


def _info(content: dict[str, Any]) -> dict[str, str]:
    return {"description": mark_of(np.frombuffer(json.dumps(content).encode(), np.uint8))}


def _is_untouched(path: Path) -> bool:
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        return False
    return bool(content.pop("info", None) == _info(content))
