"""The splits that the `data` settings can name."""

from dataclasses import dataclass
from pathlib import Path

from copt_uda.classes import MAX_CLASSES
from copt_uda.cli import quoted
from copt_uda.data_file import DataFile, read_data_file
from copt_uda.errors import UserError, listing
from copt_uda.io.images import Range

from ...config.schema import DataConfig
from ..labels.encoding import encoding_of
from .data_sets import data_set, named_split
from .selection import NameFilter, located
from .sets import Role, fill_split, missing_images, missing_labels
from .split import ImageSet, Split
from .unread import moved_to


@dataclass
class Catalogue:
    """The splits of one `data` section, listed on request."""

    config: DataConfig

    def __post_init__(self) -> None:
        self.path = Path(self.config.file or "")
        self.file = _read(self.path) if self.config.file else None

    @property
    def classes_argument(self) -> str:
        """What `copt-embed --classes` takes for this data."""
        return self.config.file or data_set(self.config.source or "gta").classes

    @property
    def range(self) -> Range | None:
        return self.file.range if self.file else None

    @property
    def flip(self) -> bool:
        return self.file is None or (self.file.flip and not _mirror_twins(self.file))

    def distance_classes(self, source: Split) -> list[str]:
        if self.file:
            return self.file.feature_distance
        return [name for name in data_set(source.name).objects if name in source.classes.names]

    def split(self, role: Role) -> Split | None:
        """None if the data has no such split."""
        if not self.file:
            name = getattr(self.config, role, None)
            return named_split(name, Path(self.config.root), role != "target", role) if name else None
        if not (sets := _sets(self.file, self.path, role)):
            return None
        name = f"{self.path.name} {'target labels' if role == 'labelled' else role}"
        split = Split(name, Path(sets[0].folder), self.file.class_set())
        if role == "source" and (twins := listing(_mirror_twins(self.file), 4)):
            split.notices.append(f"Images are not mirrored, as that would swap {twins}. `flip: true` mirrors them.")
        return fill_split(split, role, sets)

    def check_paths(self, needs_target: bool) -> None:
        """Refuse at once a data file that names something that does not exist."""
        roles: list[Role] = ["source", "labelled", "val", "target"]
        for role in roles if needs_target else roles[:-1]:
            for image_set in _sets(self.file, self.path, role) if self.file else []:
                if not Path(image_set.folder).exists():
                    raise missing_images(role, image_set)
                if image_set.encoding and image_set.labels and not image_set.labels.exists():
                    raise missing_labels(role, image_set.labels)


def _read(path: Path) -> DataFile:
    if not path.exists():
        moved = moved_to(path, [Path(), *Path.cwd().parents[:3]]) or next(Path().glob(f"*/{path.name}"), None)
        place = quoted(moved or f"NEW_PLACE/{path.name}")
        raise UserError(f"There is no data file {path}. If the project has moved, pass --data {place}")
    file = read_data_file(path)
    if len(file.class_set()) > MAX_CLASSES:
        raise UserError(f"{path} has more than {MAX_CLASSES} classes, the limit for a model.")
    return file


def _mirror_twins(file: DataFile) -> list[str]:
    """The classes that turn mirroring off. None do if the file says `flip`."""
    return [] if "flip" in file.model_fields_set else file.class_set().mirror_twins()


def _sets(file: DataFile, path: Path, role: Role) -> list[ImageSet]:
    base, typed = path.parent, getattr(file, "target" if role == "labelled" else role)
    if role in ("source", "val") and not all(folders.labels for folders in typed):
        raise UserError(f"{path} gives {role} no labels. Write `{role}: {{images: FOLDER, labels: FOLDER}}`.")
    label_folders = [located(base, other.labels) for other in [*file.source, *file.target, *file.val] if other.labels]
    sets = []
    for folders in typed:
        folder = located(base, folders.images)
        image_set = ImageSet(
            str(folder),
            located(base, folders.labels) if folders.labels else None,
            None if role == "target" else encoding_of(file, folders, path, in_target=role == "labelled"),
            NameFilter(folders.include, base),
            NameFilter(folders.exclude, base),
            label_folders,
            tuple(folders.bands) or None,
            folders.range,
            pixel_size=folders.pixel_size,
            name_prefix=f"{located(Path(), folders.images).as_posix()}/" if len(typed) > 1 else "",
        )
        if not folder.exists():
            moved = moved_to(folder, [base, Path()])
            image_set.if_missing = f"Check the path in {path}, which is relative to that file."
            image_set.if_missing += f" There is a {moved}." if moved else ""
            if role == "source" and any(other.labels for other in file.target):
                image_set.if_missing += " To correct a model with --init, you may remove `source` instead."
        if folders.labels or role != "labelled":
            sets.append(image_set)
    return sets
