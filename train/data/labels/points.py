"""A points file: one CSV for a whole set, which names the class at single pixels."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from copt_uda.classes import IGNORE, class_key
from copt_uda.errors import UserError, listing
from copt_uda.io.csv_file import SEPARATORS, Table
from copt_uda.io.files import read_text
from copt_uda.io.large import new_array, strips
from copt_uda.io.raster import Header

from .encoding import LabelEncoding, Labels

SUFFIXES = (".csv", ".tsv")
COLUMNS = ("image", "x", "y", "class")
CANNOT_TELL = "ignore"
MAX_POINTS, MAX_BYTES = 1_000_000, 300_000_000
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class Answer(NamedTuple):
    line: int
    x: int
    y: int
    name: str
    weight: float | None


@dataclass(frozen=True)
class Points:
    """One image's answers. It is their reader too."""

    path: Path
    lines: NDArray[np.int64]
    x: NDArray[np.int64]
    y: NDArray[np.int64]
    indices: NDArray[np.uint8]
    weights: NDArray[np.float64] | None

    @classmethod
    def of(cls, path: Path, answers: list[Answer], indices: Mapping[str, int], names: Sequence[str]) -> "Points":
        """`indices` has the class index for each `class_key` that an answer may use, and `names` are the classes'."""
        index_of = {name: indices.get(class_key(name)) for name in {answer.name for answer in answers}}
        firsts: dict[tuple[int, int], Answer] = {}
        for answer in answers:
            where, first = f"{path}, line {answer.line}", firsts.setdefault((answer.x, answer.y), answer)
            if index_of[answer.name] is None:
                known = listing([CANNOT_TELL, *names], 30)
                raise UserError(f"{where} has the unknown class {answer.name[:60]!r}. Use one of {known}.")
            if index_of[first.name] != index_of[answer.name]:
                raise UserError(
                    f"{where} calls a point {answer.name!r} that line {first.line} calls {first.name!r}. Keep one."
                )
        lines, x, y, given, weights = zip(*firsts.values(), strict=True)
        chosen = np.array([index_of[name] for name in given], np.uint8)
        return cls(path, np.array(lines), np.array(x), np.array(y), chosen, np.array(weights) if weights[0] else None)

    def __call__(self, encoding: LabelEncoding, image: Header) -> Labels:
        width, height = image.size
        for i in np.flatnonzero((self.x < 0) | (self.y < 0) | (self.x >= width) | (self.y >= height))[:1]:
            raise UserError(
                f"{self.path}, line {self.lines[i]}: ({self.x[i]}, {self.y[i]}) lies outside its image of "
                f"{width}×{height}. x counts from 0 at the left, and y from 0 at the top, at the image's full size."
            )
        canvas = new_array((height, width), np.uint8)
        for rows in strips(canvas.shape):
            inside = (rows.start <= self.y) & (self.y < rows.stop)
            canvas[rows] = IGNORE
            canvas[self.y[inside], self.x[inside]] = self.indices[inside]
        return Labels(canvas)


def read_answers(path: Path) -> dict[str, list[Answer]]:
    """The answered rows, by their `image`."""
    status = path.stat()
    if status.st_size > MAX_BYTES:
        raise UserError(f"{path} has more than {MAX_BYTES:,} bytes, the limit for a points file.")
    return _read_answers(path, (path.resolve(), status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=2)  # several sets often share one file
def _read_answers(path: Path, _identity: object) -> dict[str, list[Answer]]:
    table = Table(read_text(path), path, COLUMNS, "copt-ask writes a file to start from.", ["weight"])
    if sum(1 for line in table.lines[table.header :] if line.strip(f"{SEPARATORS} \n")) > MAX_POINTS:
        raise UserError(f"{path} has more than {MAX_POINTS:,} points, the limit. For so many, use masks.")
    answers: dict[str, list[Answer]] = {}
    first_lines: dict[bool, int] = {}
    for line, (image, x, y, name, weight) in table:
        if not name:
            continue
        first_lines.setdefault(bool(weight), line)
        if len(first_lines) > 1:
            raise UserError(
                f"{path}, line {first_lines[False]} has no weight, and line {first_lines[True]} has one. "
                "Give all points a weight, or none."
            )
        place = math.floor(_number(x, "x", table, line)), math.floor(_number(y, "y", table, line))
        stands_for = _number(weight, "weight", table, line) if weight else None
        if stands_for is not None and stands_for <= 0:
            raise UserError(f"{path}, line {line} has the weight {weight}. It must be above 0.")
        answers.setdefault(image, []).append(Answer(line, *place, name, stands_for))
    if not answers:
        raise UserError(
            f"{path} has no answers: the column class is empty from line {table.header + 1} on. "
            "Answer the points on copt-ask's page, and replace this file with the one that it saves."
        )
    return answers


def _number(cell: str, column: str, table: Table, line: int) -> float:
    """Where commas do not separate the cells, they may be the decimal mark."""
    commas = table.separator != ","
    if commas and _MAYBE_THOUSANDS.fullmatch(cell):
        fix = "Write it without a thousands separator, and with more or fewer decimals than three."
        raise UserError(f"{table.path}, line {line}: its {column}, {cell}, can be read in two ways. {fix}")
    try:
        if abs(number := float(cell.replace(",", ".") if commas else cell)) < 1e15:
            return number
    except ValueError:
        pass
    raise UserError(f"{table.path}, line {line} needs a plain number as its {column}, not {cell[:30]!r}.")
