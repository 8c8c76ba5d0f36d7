"""Which image each row of a points file is about. Several sets may share one file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from copt_uda.classes import IGNORE, ClassSet, class_key
from copt_uda.errors import listing
from copt_uda.io.csv_file import tidy
from copt_uda.io.folders import file_name

from ..labels.encoding import HOLE, LabelEncoding
from ..labels.points import CANNOT_TELL, Answer, Points, read_answers
from .pairing import grouped, name_key
from .split import Sample


def _key(name: str) -> str:
    return name_key(tidy(name))


class PointsFile:
    """A row's `image` is a path below a set's folder. It may begin with the end of that folder's own path."""

    def __init__(self, path: Path):
        self.path, self.answers = path, read_answers(path)
        self.meant: dict[str, set[str]] = {}
        """For each name that some set's folder holds, the images in use that it may mean."""
        self.examples: list[str] = []

    def points_of(
        self, folder: Path, files: Mapping[str, bool], classes: ClassSet, encoding: LabelEncoding
    ) -> dict[str, Points]:
        """The points of those `files` below `folder` that are flagged as in use, and have any."""
        self.examples += list(files)[:2]
        start, by_name = _key(os.path.abspath(folder)), grouped(files, lambda file: file_name(_key(file)))  # noqa: PTH100
        answers: dict[str, list[Answer]] = {}
        for name, rows in self.answers.items():
            key = _key(name).removeprefix("./").lstrip("/")
            fitting = [file for file in by_name.get(file_name(key), []) if len(_key(file)) <= len(key)]
            for file in sorted(fitting, key=len, reverse=True):
                if f"/{start}/{_key(file)}".endswith(f"/{key}"):
                    meant = self.meant.setdefault(name, set())
                    if files[file]:
                        meant.add(f"{folder}/{file}")
                        answers.setdefault(file, []).extend(rows)
                    break
        indices = {class_key(name): index for index, name in enumerate(classes.names)} | {CANNOT_TELL: IGNORE}
        indices |= {key: i for key, i in encoding.names.items() if key not in (*indices, HOLE, "background")}
        return {file: Points.of(self.path, sorted(rows), indices, classes.names) for file, rows in answers.items()}

    def problems(self) -> Iterator[str]:
        """Once every set has taken its points."""
        for name, (first, *_) in self.answers.items():
            where = f"{self.path}, line {first.line} names the image {name[:200]!r}"
            if name not in self.meant:
                yield f"{where}, which `images` does not hold. It has names such as {listing(self.examples[:2])}."
            elif len(self.meant[name]) > 1:
                yield f"{where}, which may be {listing(sorted(self.meant[name]), 3)}. Put its folder before the name."


def contradictions(samples: Iterable[Sample]) -> Iterator[str]:
    """Between the files of several rounds."""
    rounds: dict[str, list[Points]] = {}
    for sample in samples:
        if sample.points:
            rounds.setdefault(sample.image, []).append(sample.points)
    for several in (own for own in rounds.values() if own[1:]):
        firsts: dict[tuple[int, int], tuple[int, str]] = {}
        for points in several:
            for x, y, index, line in zip(points.x, points.y, points.indices, points.lines, strict=True):
                first, where = firsts.setdefault((x, y), (index, f"{points.path}, line {line}"))
                if first != index:
                    yield f"{points.path}, line {line} gives a point another class than {where} does. Keep one."
