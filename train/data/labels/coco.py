"""COCO JSON: one file for a whole set, with polygons and run-length masks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as run_lengths

from copt_uda.data_file import Drawn
from copt_uda.errors import UserError
from copt_uda.io.folders import file_name
from copt_uda.io.raster import Header, turned_size

from ..listing.pairing import name_key, unique_by
from ..listing.split import lined_up
from ..listing.unread import other_json
from .masks import LabelEncoding, Mask
from .shapes import AGAIN, as_points, canvas, check_inside, filled, read_json

_PACKED_RUNS = re.compile(r"(?:[P-o]{0,6}[0-O])+")


class Annotation(NamedTuple):
    id: Any
    image: Any
    category: Any
    crowd: bool
    segmentation: Any


@dataclass(slots=True)
class CocoDrawing:
    file: Path
    image: str
    size: tuple[Any, Any]
    drawn: Drawn | None
    rows: dict[str, int]
    """The class row of each category."""
    shapes: list[Annotation] = field(default_factory=list)

    def draw(self, encoding: LabelEncoding, image: Header) -> Mask:
        """Crowds first, then single objects in the file's order."""
        sizes = [size for size in (image.size, turned_size(image.size, image.turn)) if size == self.size]
        if not sizes and self.size != (None, None):
            raise UserError(
                f"{self.file} gives {self.image} the size {self.size[0]}×{self.size[1]}, but it is {image.size[0]}×"
                f"{image.size[1]}. Use the images that were annotated, or export both at one size."
            )
        size = sizes[0] if sizes else image.size
        rows = canvas(size)
        for shape in sorted(self.shapes, key=lambda shape: not shape.crowd):
            where = f"{self.file}: annotation {shape.id} (of {file_name(self.image)})"
            np.copyto(rows, np.uint8(self.rows[str(shape.category)]), where=_area(shape.segmentation, size, where))
        return Mask(lined_up(np.ascontiguousarray(rows), image, self.image, self.drawn))


def _area(segmentation: Any, size: tuple[int, int], where: str) -> NDArray[np.bool_]:
    if isinstance(segmentation, dict):
        return _decoded(segmentation, size, where)
    if not isinstance(segmentation, list):
        raise UserError(f"{where} has a segmentation that is neither polygons nor run lengths. {AGAIN}")
    parts = segmentation if isinstance(segmentation[0], list | np.ndarray) else [segmentation]
    # COCO itself has a few stray parts of one or two points, which cover nothing.
    whole = [part for part in parts if not isinstance(part, np.ndarray) or part.size not in (0, 2, 4)]
    polygons = [as_points(part, where, 3) for part in whole or parts]
    check_inside(np.concatenate(polygons), size, where)
    return filled(polygons, size)


def _decoded(runs: dict[str, Any], size: tuple[int, int], where: str) -> NDArray[np.bool_]:
    counts, sides = runs.get("counts"), [size[1], size[0]]
    if runs.get("size") != sides:
        raise UserError(f"{where} is a mask of size {str(runs.get('size'))[:40]}, but its image has {sides}. {AGAIN}")
    try:
        if isinstance(counts, np.ndarray) and counts.ndim == 1 and counts.min() >= 0 and counts.sum() == np.prod(size):
            packed = run_lengths.frPyObjects({"size": sides, "counts": counts.tolist()}, *sides)
            return np.asarray(run_lengths.decode(packed)).view(bool)
        if isinstance(counts, str) and _PACKED_RUNS.fullmatch(counts):
            area = run_lengths.decode({"size": sides, "counts": counts})
            if counts.encode().startswith(run_lengths.encode(area)["counts"]):  # or else the runs end too early
                return np.asarray(area).view(bool)
    except ValueError:
        pass
    raise UserError(f"{where} has run lengths that do not add up to its image's pixels. {AGAIN}")


def _compact(entry: dict[str, Any]) -> Any:
    """Python's own lists of numbers would take many times the file's size."""
    if isinstance(entry.get("counts"), list):
        entry["counts"] = _array(entry["counts"], np.int64)
    if "image_id" not in entry or "category_id" not in entry:
        return entry
    parts = entry.get("segmentation")
    if isinstance(parts, list):
        parts = [_array(part, np.float32) if isinstance(part, list) else part for part in parts]
    crowd = entry.get("iscrowd") in (1, "1")
    return Annotation(entry.get("id", "without id"), entry["image_id"], entry["category_id"], crowd, parts)


def _array(numbers: list[Any], kind: type) -> Any:
    try:
        with np.errstate(over="ignore"):
            return np.array(numbers, kind)
    except (TypeError, ValueError, OverflowError):  # drawing names the annotation
        return numbers


@lru_cache(maxsize=1)
def _content(path: Path, _changed: tuple[int, int]) -> dict[str, list[Any]]:
    """Several sets often share one file."""
    content = read_json(path, _compact)
    if isinstance(content, dict) and "shapes" in content:
        raise UserError(f"{path} is a LabelMe file, which labels one image. Name its folder as `labels`.")
    keys = ("images", "annotations", "categories")
    if not isinstance(content, dict) or not all(isinstance(content.get(key), list) for key in keys):
        raise UserError(other_json(path))
    return {key: content[key] for key in keys}


def _by_id(path: Path, kind: str, entries: list[Any], key: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or "id" not in entry or not isinstance(entry.get(key), str):
            raise UserError(f"{path}: entry {number} of its {kind} needs an id and a {key}. {AGAIN}")
        if found.setdefault(str(entry["id"]), entry) is not entry:
            raise UserError(f"{path}: two of its {kind} have the id {entry['id']}. {AGAIN}")
    return found


def _files_named(names: dict[str, str], files: Sequence[str]) -> dict[str, str]:
    """For each id, the one of `files` that its name means. Names are only compared, and never opened."""
    by_path = {name_key(file): file for file in files}
    paths = {number: name_key(name.replace("\\", "/")) for number, name in names.items()}
    alone = unique_by(file_name, paths.values())
    by_name = {name: by_path[path] for name, path in unique_by(file_name, by_path).items() if name in alone}
    found = {}
    for number, path in paths.items():
        ends = [path, *(path[slash.end() :] for slash in list(re.finditer("/", path))[-32:])]
        if file := next((by_path[end] for end in ends if end in by_path), by_name.get(file_name(path))):
            found[number] = file
    return found


def coco_drawings(
    path: Path, folder: Path, files: Sequence[str], encoding: LabelEncoding, drawn: Drawn | None
) -> tuple[dict[str, CocoDrawing], list[str]]:
    """A drawing for each of the `files` in `folder` that the COCO file lists, and the names that are none of them."""
    status = path.stat()
    content = _content(path.resolve(), (status.st_size, status.st_mtime_ns))
    images = _by_id(path, "images", content["images"], "file_name")
    categories = _by_id(path, "categories", content["categories"], "name")
    file_of = _files_named({number: entry["file_name"] for number, entry in images.items()}, files)
    rows: dict[str, int] = {}
    drawings: dict[str, CocoDrawing] = {}
    for number, file in file_of.items():
        if file in drawings:
            raise UserError(
                f"{path}: two of its images are {folder / file}. Give `images` the folder that they start from."
            )
        size = _side(images[number].get("width")), _side(images[number].get("height"))
        drawings[file] = CocoDrawing(path, f"{folder}/{file}", size, drawn, rows)
    for position, shape in enumerate(content["annotations"], 1):
        if not isinstance(shape, Annotation):
            if isinstance(shape, dict) and "segments_info" in shape:
                raise UserError(f"{path} is COCO's panoptic format. Export COCO instances or PNG masks instead.")
            raise UserError(f"{path}: entry {position} of its annotations needs an image_id and a category_id. {AGAIN}")
        image, category = str(shape.image), str(shape.category)
        if image not in images or category not in categories:
            key, value = ("image_id", image) if image not in images else ("category_id", category)
            raise UserError(
                f"{path}: annotation {shape.id} has the {key} {value[:40]}, which the file does not list. {AGAIN}"
            )
        if image in file_of:
            if not shape.segmentation:
                raise UserError(
                    f"{path}: annotation {shape.id} has a box but no segmentation. Export the labels for "
                    "segmentation, with polygons or masks, or remove it."
                )
            if category not in rows:
                rows[category] = encoding.row_of(categories[category]["name"], f"{path}: annotation {shape.id}")
            drawings[file_of[image]].shapes.append(shape)
    return drawings, [entry["file_name"] for number, entry in images.items() if number not in file_of]


def _side(typed: Any) -> Any:
    return int(typed) if isinstance(typed, str) and re.fullmatch(r"[0-9]{1,9}", typed) else typed
