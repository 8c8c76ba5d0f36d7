"""The splits that the `data` settings can name."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from copt_uda.classes import MAX_CLASSES
from copt_uda.data_file import DataFile, Folders, read_data_file
from copt_uda.errors import UserError
from copt_uda.io.images import Range

from ...config.schema import DataConfig
from ..labels.masks import encoding_of
from .data_sets import data_set, named_split
from .own import paired_split
from .selection import located
from .split import Sample, Split
from .unread import moved_to, nothing_in

Role = Literal["source", "target", "labelled", "val"]
"""`labelled` is the part of the target that a data file gives labels."""


@dataclass
class Catalogue:
    """The splits of one `data` section, listed on request."""

    config: DataConfig

    def __post_init__(self) -> None:
        self.file = _read(Path(self.config.file)) if self.config.file else None

    @property
    def classes_argument(self) -> str:
        """What `copt-embed --classes` takes for this data."""
        return self.config.file or data_set(self.config.source or "gta").classes

    @property
    def range(self) -> Range | None:
        return self.file.range if self.file else None

    def distance_classes(self, source: Split) -> list[str]:
        if self.file:
            return self.file.feature_distance
        return [name for name in data_set(source.name).objects if name in source.classes.names]

    def split(self, role: Role) -> Split | None:
        """None if the data has no such split."""
        return self._own(self.file, Path(self.config.file or ""), role) if self.file else self._named(role)

    def _named(self, role: Role) -> Split | None:
        name, root = getattr(self.config, role, None), Path(self.config.root)
        split = named_split(name, root, role != "target") if name else None
        if split and not split.samples and not split.problems:
            moved = None if root.exists() else moved_to(root, [Path()])
            fix = "Unzip the data set there, or pass the folder that holds the data sets as --data."
            fix = f"If the project has moved, pass --data {shlex.quote(str(moved))}" if moved else fix
            split.problems.append(f"The {role} data is missing: {nothing_in(split.folder, 'images')} {fix}")
        return split

    def _own(self, file: DataFile, path: Path, role: Role) -> Split | None:
        sets: list[Folders] = getattr(file, "target" if role == "labelled" else role)
        if role in ("source", "val") and not all(folders.labels for folders in sets):
            raise UserError(f"{path} gives {role} no labels. Write `{role}: {{images: FOLDER, labels: FOLDER}}`.")
        parts = [(f, _list(file, path, role, f)) for f in sets if f.labels or role != "labelled"]
        if len(sets) == 1 or not parts:
            return parts[0][1] if parts else None
        samples: dict[str, Sample] = {}
        for number, (folders, part) in enumerate(parts, 1):
            for sample in part.samples:
                name = f"{located(Path(), folders.images).as_posix()}/{sample.name}"
                name += f" ({number})" if name in samples and role != "target" else ""  # labelled a second time
                samples.setdefault(name, sample._replace(name=name))
        return replace(
            parts[0][1],
            samples=[samples[name] for name in sorted(samples)],
            problems=[problem for _, part in parts for problem in part.problems],
            notices=[notice for _, part in parts for notice in part.notices],
        )


def _read(path: Path) -> DataFile:
    if not path.exists():
        moved = moved_to(path, [Path(), *Path.cwd().parents[:3]]) or next(Path().glob(f"*/{path.name}"), None)
        place = shlex.quote(str(moved or f"NEW_PLACE/{path.name}"))
        raise UserError(f"There is no data file {path}. If the project has moved, pass --data {place}")
    file = read_data_file(path)
    if len(file.class_set()) > MAX_CLASSES:
        raise UserError(f"{path} has more than {MAX_CLASSES} classes, the limit for a model.")
    return file


def _list(file: DataFile, path: Path, role: Role, folders: Folders) -> Split:
    base, folder = path.parent, located(path.parent, folders.images)
    name = f"{path.name} {'target labels' if role == 'labelled' else role}"
    encoding = None if role == "target" else encoding_of(file, folders, path)
    folders = folders.model_copy(update={"masks_drawn": folders.masks_drawn or file.masks_drawn})
    labels = [located(base, other.labels) for other in [*file.source, *file.target, *file.val] if other.labels]
    partly = role in ("target", "labelled")
    split = paired_split(name, base, folders, file.class_set(), encoding, partly=partly, label_folders=labels)
    if not split.samples and not split.problems and role != "labelled":
        moved = None if folder.exists() else moved_to(folder, [base, Path()])
        fix = f"Check the path in {path}, which is relative to that file." if not folder.exists() else ""
        fix += f" There is a {moved}." if moved else ""
        split.problems.append(f"The {role} data is missing: {nothing_in(folder, 'images')} {fix}".strip())
    elif (
        folders.bands and split.samples and not any(s.image.lower().endswith((".tif", ".tiff")) for s in split.samples)
    ):
        split.problems.append(f"`bands` chooses among a TIFF's bands, and {folder} has no TIFF. Remove it from {path}.")
    return split
