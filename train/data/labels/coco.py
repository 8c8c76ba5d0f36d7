"""COCO JSON: one file for a whole set, with polygons and run-length masks."""

import re
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as run_lengths

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError
from copt_uda.io.raster import Header, turned_size

from .encoding import UNDRAWN, LabelEncoding, Labels, Reader
from .shapes import AGAIN, OTHER_JSON, as_points, box_corners, check_inside, finished, read_json

_PACKED_RUNS = re.compile(r"(?:[P-o]{0,6}[0-O])+")
Size = tuple[int, int]


class Annotation(NamedTuple):
    id: Any
    image: Any
    category: Any
    crowd: bool
    segmentation: Any
    box: Any
    """Kept only if there is no segmentation."""


def readers(path: Path) -> list[tuple[str, Reader | None]]:
    """Each image's name in the file, and its reader unless it has no shape."""
    status = path.stat()
    return _readers(path, (path.resolve(), status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=1)  # several sets often share one file
def _readers(path: Path, _identity: object) -> list[tuple[str, Reader | None]]:
    content = read_json(path, _compact)
    if isinstance(content, dict) and "shapes" in content:
        raise UserError(f"{path} is a LabelMe file, which labels one image. Name its folder as `labels`.")
    keys = ("images", "annotations", "categories")
    if not isinstance(content, dict) or not all(isinstance(content.get(key), list) for key in keys):
        raise UserError(f"{path} {OTHER_JSON}")
    images = _by_id(path, "images", content["images"], "file_name")
    names = {key: entry["name"] for key, entry in _by_id(path, "categories", content["categories"], "name").items()}
    shapes: dict[str, list[Annotation]] = {}
    for position, shape in enumerate(content["annotations"], 1):
        if isinstance(shape, dict) and "segments_info" in shape:
            raise UserError(f"{path} is COCO's panoptic format. Export COCO instances or PNG masks instead.")
        if not isinstance(shape, Annotation):
            raise UserError(f"{path}: entry {position} of its annotations needs an image_id and a category_id. {AGAIN}")
        for key, value, known in (("image_id", shape.image, images), ("category_id", shape.category, names)):
            if str(value) not in known:
                raise UserError(
                    f"{path}: annotation {shape.id} has the {key} {value!s:.40}, which the file does not list. {AGAIN}"
                )
        shapes.setdefault(str(shape.image), []).append(shape)
    return [
        (entry["file_name"], partial(_draw, path, entry, names, shapes[key]) if key in shapes else None)
        for key, entry in images.items()
    ]


def _draw(
    path: Path,
    entry: dict[str, Any],
    names: dict[str, str],
    shapes: list[Annotation],
    encoding: LabelEncoding,
    image: Header,
) -> Labels:
    """COCO has no order of drawing, so crowds come first, and then the objects from the largest to the smallest."""
    stated, stored = (_side(entry.get("width")), _side(entry.get("height"))), turned_size(image.size, image.turn)
    if stated not in (image.size, stored, (None, None)):
        raise UserError(
            f"{path} gives {entry['file_name']} the size {stated[0]}×{stated[1]}, but it is {image.size[0]}×"
            f"{image.size[1]}. Use the images that were annotated, or export both at one size."
        )
    size = stored if stated == stored else image.size
    # Label Studio states a turned photo's stored size, and scales what was drawn upright to that.
    canvas_size = image.size if encoding.masks_drawn == "upright" else size
    layers = []
    for shape in shapes:
        where, name = f"{path}: annotation {shape.id}", names[str(shape.category)]
        index = encoding.index_of(name, where)
        if not shape.segmentation and index != IGNORE:
            raise UserError(
                f"{where} has a box but no segmentation. Export the labels with polygons or masks, or name {name!r} "
                "under `ignore`."
            )
        runs = _as_runs(shape, size, canvas_size, where)
        layers.append(((not shape.crowd, -int(run_lengths.area(runs))), index, runs))
    canvas = np.full(canvas_size[::-1], UNDRAWN, np.uint16, order="F")  # as pycocotools' masks lie in memory
    columns = canvas.ravel("F")
    for _, index, runs in sorted(layers, key=lambda layer: layer[0]):
        ends = _unpacked(runs["counts"]).cumsum().tolist()
        for start, stop in zip(ends[::2], ends[1::2], strict=False):
            columns[start:stop] = index
    labels = finished(canvas, encoding, any(map(encoding.is_first_class, {names[str(s.category)] for s in shapes})))
    return labels._replace(indices=encoding.turned_upright(labels.indices, image, path)) if size == stored else labels


def _as_runs(shape: Annotation, size: Size, canvas_size: Size, where: str) -> Any:
    """The pixels that a shape covers, scaled from `size` to `canvas_size`, as pycocotools' run lengths."""
    parts = shape.segmentation or [box_corners(*as_points(shape.box, f"{where}'s bbox", 2)[:2])]
    if isinstance(parts, dict):
        runs = _checked_runs(parts, size, where)
        if size == canvas_size:
            return runs
        scaled = Image.fromarray(run_lengths.decode(runs)).resize(canvas_size, Image.Resampling.NEAREST)
        return run_lengths.encode(np.asfortranarray(scaled))
    if not isinstance(parts, list):
        raise UserError(f"{where} has a segmentation that is neither polygons nor run lengths. {AGAIN}")
    parts = parts if isinstance(parts[0], list | np.ndarray) else [parts]
    # COCO itself has a few stray parts of one or two points, which cover nothing.
    whole = [part for part in parts if not isinstance(part, np.ndarray) or part.size not in (0, 2, 4)]
    polygons = [as_points(part, where, 3) for part in whole or parts]
    check_inside(np.concatenate(polygons), size, where)
    scale = canvas_size[0] / size[0], canvas_size[1] / size[1]
    outlines = [(points * scale).ravel().tolist() for points in polygons]
    return run_lengths.merge(run_lengths.frPyObjects(outlines, *canvas_size[::-1]))


def _checked_runs(runs: dict[str, Any], size: Size, where: str) -> Any:
    counts, sides = runs.get("counts"), [size[1], size[0]]
    if runs.get("size") != sides:
        raise UserError(f"{where} is a mask of size {runs.get('size')!s:.40}, but its image has {sides}. {AGAIN}")
    if isinstance(counts, str) and _PACKED_RUNS.fullmatch(counts):
        counts = _unpacked(counts.encode())
    if isinstance(counts, np.ndarray) and counts.ndim == 1 and counts.sum() == np.prod(size) and counts.min() >= 0:
        return run_lengths.frPyObjects({"size": sides, "counts": counts.tolist()}, *sides)
    raise UserError(f"{where} has run lengths that do not add up to its image's pixels. {AGAIN}")


def _unpacked(packed: bytes) -> NDArray[np.int64]:
    """The run lengths themselves. pycocotools gives only a whole mask, which on a mosaic is too slow for each shape.

    A number is signed, in digits of five bits from the lowest. From the fourth on, it adds to the last but one.
    """
    codes = np.frombuffer(packed, np.uint8).astype(np.int64) - ord("0")
    last = np.flatnonzero(codes < 32)
    first = np.r_[0, last[:-1] + 1]
    digits = codes % 32
    digits[last] -= 32 * (digits[last] >= 16)
    places = np.arange(len(codes)) - first.repeat(last - first + 1)
    numbers: NDArray[np.int64] = np.add.reduceat(digits * 32**places, first)
    numbers[1::2], numbers[2::2] = numbers[1::2].cumsum(), numbers[2::2].cumsum()
    return numbers


def _compact(entry: dict[str, Any]) -> Any:
    """Python's own lists of numbers would take many times the file's size."""
    if isinstance(entry.get("counts"), list):
        entry["counts"] = _array(entry["counts"], np.int64)
    if "image_id" not in entry or "category_id" not in entry:
        return entry
    parts = entry.get("segmentation")
    if isinstance(parts, list):
        parts = [_array(part, np.float32) if isinstance(part, list) else part for part in parts]
    crowd, box = entry.get("iscrowd") in (1, "1"), None if parts else entry.get("bbox")
    return Annotation(entry.get("id", "without id"), entry["image_id"], entry["category_id"], crowd, parts, box)


def _array(numbers: list[Any], kind: type) -> Any:
    try:
        with np.errstate(over="ignore"):
            return np.array(numbers, kind)
    except (TypeError, ValueError, OverflowError):  # drawing names the annotation
        return numbers


def _by_id(path: Path, kind: str, entries: list[Any], key: str) -> dict[str, dict[str, Any]]:
    by_id: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or "id" not in entry or not isinstance(entry.get(key), str):
            raise UserError(f"{path}: entry {number} of its {kind} needs an id and a {key}. {AGAIN}")
        if by_id.setdefault(str(entry["id"]), entry) is not entry:
            raise UserError(f"{path}: two of its {kind} have the id {entry['id']}. {AGAIN}")
    return by_id


def _side(typed: Any) -> Any:
    return int(typed) if isinstance(typed, str) and re.fullmatch(r"[0-9]{1,9}", typed) else typed
