"""The splits that the `data` settings can name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from copt_uda.classes import CAMVID, CITYSCAPES, IGNORE, MAX_CLASSES
from copt_uda.data_file import Folders, read_data_file
from copt_uda.errors import UserError, nearest
from copt_uda.io.images import Range

from ..config.schema import DataConfig
from . import benchmarks, demo
from .labels import Coding
from .own import coding_of, paired_split
from .split import Split

Role = Literal["source", "target", "val"]

_DUSK = ["0001TP*"]
_CAMVID = {
    "camvid/day": (Folders(images="train", labels="trainannot", exclude=_DUSK), 305),
    "camvid/dusk-train": (Folders(images="train", labels="trainannot", include=_DUSK), 62),
    "camvid/dusk-test": (Folders(images="test", labels="testannot", include=_DUSK), 62),
}
_CAMVID_CODING = Coding({row: row for row in range(11)} | {11: IGNORE}, "Use the 11-class copy of CamVid.")
_DEMO_CODING = Coding({row: row for row in range(len(demo.CLASSES))}, "Delete its folder to draw the scenes again.")
NAMES = [*benchmarks.SPLITS, *_CAMVID, *(f"demo/{part}" for part in demo.PARTS)]

OBJECTS = {
    "cityscapes": [*CITYSCAPES.names[6:8], *CITYSCAPES.names[11:]],
    "camvid": ["traffic sign", "car", "pedestrian", "bicyclist"],
}


def named_split(name: str, root: Path, labelled: bool) -> Split:
    if name in benchmarks.SPLITS:
        return benchmarks.SPLITS[name](name, root, labelled)
    if name in _CAMVID:
        folders, size = _CAMVID[name]
        base = root / "CamVid" if (root / "CamVid").is_dir() else root / "camvid"
        split = paired_split(name, base, folders, CAMVID, _CAMVID_CODING if labelled else None)
        split.official_size = size
        return split
    if name in NAMES:
        folder = demo.scenes(name.removeprefix("demo/"))
        folders = Folders(images="images", labels="labels")
        return paired_split(name, folder, folders, demo.CLASSES, _DEMO_CODING if labelled else None)
    raise UserError(f"There is no data set {name!r}; the nearest is {nearest(name, NAMES)}. All: {', '.join(NAMES)}.")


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
        return self.config.file or ("camvid" if self.config.source in _CAMVID else "cityscapes")

    @property
    def range(self) -> Range | None:
        return self.file.range if self.file else None

    def distance_classes(self, source: Split) -> list[str]:
        if self.file:
            return self.file.feature_distance
        return [name for name in OBJECTS[self.classes_argument] if name in source.classes.names]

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
        return named_split(name.lower(), Path(self.config.root), role != "target") if name else None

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
