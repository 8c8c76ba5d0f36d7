"""`points.csv` and `index.html`, the page on which its points are answered."""

import base64
import hashlib
import io
import os
from collections.abc import Sequence
from itertools import permutations, takewhile
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from copt_uda.classes import ClassSet
from copt_uda.cli import printable, quoted
from copt_uda.io.csv_file import as_text_cell
from copt_uda.io.files import atomic_path
from copt_uda.io.images import Pixels
from copt_uda.io.large import release
from copt_uda.io.yaml_file import as_yaml
from copt_uda.progress import track

from ..data.labels.points import CANNOT_TELL, COLUMNS
from ..data.listing.split import Split
from ..report.plots import hex_colours
from . import PAGE_NAME, POINTS_NAME
from .asker import Asker
from .draw import Point

HEADER = ",".join([*COLUMNS, "weight"])
KEYS = "1234567890abcdefghijklmnopqrstuvwxyz"
CLOSE_WINDOWS, WIDE_WINDOWS = 0.25, 2
"""How much each picture shows, in sides of the model's window."""
CLOSE_SIDE, WIDE_SIDE = 192, 448
CLOSE_BYTES, WIDE_BYTES = 16_000, 52_000
"""So that a hundred points take under 10 MB."""
_OF_IMAGES = ("images", "include", "exclude", "bands", "range", "pixel_size")


def write_questions(asker: Asker, points: Sequence[Point], folder: Path) -> None:
    catalogue, names = asker.evaluation.catalogue, image_names(asker.target.split)
    classes = asker.target.split.classes if catalogue.file else asker.model.classes
    questions: list[dict[str, Any]] = [
        {"name": printable(names[image]), "before": f"{_cell(names[image])},{x},{y},", "after": f",{weight:.0f}"}
        for image, x, y, weight in points
    ]
    table = _table(questions)
    for i in track(sorted(range(len(points)), key=points.__getitem__), "Cutting the pictures", len(points)):
        window = asker.cells.window / asker.cells.scales[points[i].image].mean()
        questions[i] |= _pictures(asker.cells.picture(points[i].image).pixels, points[i], window)
        release()

    loader = jinja2.PackageLoader("copt_uda.train.ask", ".")
    template = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    model, data = asker.evaluation.location, catalogue.path if catalogue.file else Path("data.yaml")
    model = model.parent if model.name == "model.safetensors" else model
    identity = repr((table, classes.names, asker.target.split.description))
    page = template.get_template("page.html").render(
        questions=questions,
        header=HEADER,
        storage=f"copt-ask {hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:16]}",
        classes=list(zip(classes.names, hex_colours(classes), [*KEYS, *[""] * len(classes)], strict=False)),
        cells=[*map(_cell, classes.names), CANNOT_TELL],
        place=folder / POINTS_NAME,
        data=data.name,
        has_file=bool(catalogue.file),
        entries=_entries(asker, folder / POINTS_NAME, data.parent, classes),
        train=quoted("copt-train", "--data", _nearby(data), "--init", model),
        score=quoted("copt-eval", model, "--data", _nearby(data)),
    )
    for name, text in ((PAGE_NAME, printable(page)), (POINTS_NAME, table)):
        with atomic_path(folder / name, overwrite=False) as scratch:
            scratch.write_text(text, encoding="utf-8-sig", errors="backslashreplace", newline="")


def image_names(split: Split) -> list[str]:
    """Each image's path below its set's folder or, with several folders, below the one that they all lie in."""
    images = [Path(os.path.abspath(sample.image)) for sample in split.samples]  # noqa: PTH100 (links stay as named)
    paths = (Path(os.path.abspath(one.folder)) for one in split.sets)  # noqa: PTH100
    folders = {(path.parent if path.is_file() else path).parts for path in paths}
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    if any(other[len(other) - len(one) + shared :] == one[shared:] for one, other in permutations(folders, 2)):
        shared = max(shared - 1, 0)  # or `night/1.png` could also mean `extra/night/1.png`
    return ["/".join(image.parts[shared:]) for image in images]


def _cell(text: str) -> str:
    """The quotes keep it whole where a spreadsheet also splits at semicolons."""
    return '"{}"'.format(as_text_cell(text.strip()).replace('"', '""'))


def _table(questions: list[dict[str, Any]]) -> str:
    return "".join(f"{line}\r\n" for line in [HEADER, *(one["before"] + one["after"] for one in questions)])


def _nearby(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _entries(asker: Asker, points: Path, base: Path, classes: ClassSet) -> dict[str, str]:
    """What the data file needs, to train on the answers and to score by them. Built-in data needs a whole file."""
    file, start = asker.evaluation.catalogue.file, {}
    if file:
        sets = [one.model_dump(mode="json", exclude_unset=True) for one in file.target]
    else:
        sets = [{"images": os.path.abspath(one.folder)} for one in asker.target.split.sets]  # noqa: PTH100
        start = {"classes": list(classes.names)}
    labels = os.path.relpath(points, base) if points.absolute().drive == base.absolute().drive else points.absolute()
    of_images = [{key: one[key] for key in _OF_IMAGES if key in one} for one in sets]
    answered = [
        one | {"labels": Path(labels).as_posix()} for i, one in enumerate(of_images) if one not in of_images[:i]
    ]
    roles = {"target": [one for one in sets if one.get("labels")] + answered, "val": answered}
    return {role: as_yaml(start | {role: own if own[1:] else own[0]}) for role, own in roles.items()}


def _pictures(pixels: Pixels, point: Point, window: float) -> dict[str, Any]:
    """The close-up has the point in its middle. The surroundings stay inside the image, so they say where it is."""
    (height, width), (_, x, y, _) = pixels.shape[:2], point
    reach, side = max(round(CLOSE_WINDOWS * window / 2), 8), round(WIDE_WINDOWS * window)
    top, left = max(y - reach, 0), max(x - reach, 0)
    close = Image.new("RGB", (2 * reach + 1,) * 2, "grey")
    close.paste(Image.fromarray(pixels[top : y + reach + 1, left : x + reach + 1]), (left - x + reach, top - y + reach))
    top, left = (max(min(at - side // 2, whole - side), 0) for at, whole in ((y, height), (x, width)))
    wide = Image.fromarray(pixels[top : top + side, left : left + side])
    place = {"x": (x - left + 0.5) / wide.width, "y": (y - top + 0.5) / wide.height, "shape": wide.width / wide.height}
    return {"close": _jpeg(close, CLOSE_SIDE, CLOSE_BYTES), "wide": _jpeg(wide, WIDE_SIDE, WIDE_BYTES), **place}


def _jpeg(image: Image.Image, side: int, most_bytes: int) -> str:
    image.thumbnail((side, side))
    for quality in (92, 80, 60, 35, 10):
        image.save(buffer := io.BytesIO(), "JPEG", quality=quality, subsampling=0 if quality > 80 else 2)
        if buffer.tell() <= most_bytes:
            break
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
