"""The splits that the `data` settings can name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from copt_uda.classes import MAX_CLASSES
from copt_uda.data_file import Folders, read_data_file
from copt_uda.errors import UserError
from copt_uda.io.images import Range

from ..config.schema import DataConfig
from .data_sets import data_set, named_split
from .own import coding_of, paired_split
from .split import Split

Role = Literal["source", "target", "val"]


@dataclass
class Catalogue:
    """The splits of one `data` section, listed on request."""

    config: DataConfig

    def __post_init__(self) -> None:
        self.file = read_data_file(Path(self.config.file)) if self.config.file else None
        if self.file and len(self.file.class_set()) > MAX_CLASSES:
            raise UserError(f"{self.config.file} has more than {MAX_CLASSES} classes, the limit for a model.")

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
        """None if the data has no such split. The target's labels are never looked for."""
        split = self._own(role) if self.file else self._named(role)
        if split and not split.samples and not split.problems:
            found = "holds no images" if split.folder.is_dir() else "does not exist"
            fix = (
                f"Check the path in {self.config.file}, which is relative to that file."
                if self.file
                else "Unzip the data set there, or pass the folder that holds the data sets as --data."
            )
            split.problems.append(f"The {role} data is missing: {split.folder} {found}. {fix}")
        return split

    def _named(self, role: Role) -> Split | None:
        name = getattr(self.config, role)
        return named_split(name, Path(self.config.root), role != "target") if name else None

    def _own(self, role: Role) -> Split | None:
        assert self.file and self.config.file
        folders: Folders | None = getattr(self.file, role)
        if folders is None:
            return None
        path = Path(self.config.file)
        if role != "target" and not folders.labels:
            raise UserError(f"{path} gives {role} no labels. Write `{role}: {{images: FOLDER, labels: FOLDER}}`.")
        coding = coding_of(self.file, path) if role != "target" else None
        split = paired_split(f"{path.name} {role}", path.parent, folders, self.file.class_set(), coding)
        split.masks_drawn = self.file.masks_drawn
        return split
