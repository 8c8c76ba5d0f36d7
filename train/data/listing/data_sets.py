"""One record for each built-in data set. The benchmarks are read as they unzip, or as prepared for MIC."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from copt_uda.classes import CAMVID, CITYSCAPES, IGNORE, ClassSet
from copt_uda.cli import quoted
from copt_uda.errors import UserError, nearest
from copt_uda.io.folders import find_images

from ..labels.encoding import LabelEncoding
from . import demo
from .selection import NameFilter
from .sets import Role, fill_split
from .split import ImageSet, Split
from .unread import moved_to

CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
SYNTHIA_IDS = (3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11)
CONDITIONS = ("fog", "night", "rain", "snow")
_NOT_IN_SYNTHIA = ("terrain", "truck", "train")  # their pixels still count against the others, as in MIC
_FIX = "Restore the file from the data set's download."


def _indices(ids: Sequence[int], known: int) -> dict[int, int]:
    """Ids below `known` that are no class are ignored."""
    return dict.fromkeys([*range(known), 255], IGNORE) | {value: index for index, value in enumerate(ids)}


LABEL_IDS = LabelEncoding(_indices(CITYSCAPES_IDS, 35), _FIX, raw_ids=True)
TRAIN_IDS = LabelEncoding(_indices(range(19), 19), _FIX)
SYNTHIA_RED = LabelEncoding(_indices(SYNTHIA_IDS, 23), _FIX, "red", raw_ids=True)


def _place(base: Path, folder: str, *archives: str) -> Path:
    """Unzipping may put one of the `archives` between a data set's folder and its files."""
    return next((base / top / folder for top in ("", *archives) if (base / top / folder).is_dir()), base / folder)


def _benchmark(images: Path, ending: str, labels: Path | None, kinds: Mapping[str, LabelEncoding]) -> ImageSet:
    """Of the `kinds` of label, each a pattern of names, the one with the most files is read."""
    names = find_images(labels) if labels and len(kinds) > 1 else []
    pattern = max(kinds, key=lambda kind: len(fnmatch.filter(names, kind)))
    include = NameFilter([f"*{ending}"])
    return ImageSet(str(images), labels, kinds[pattern], include, label_pattern=pattern, benchmark_ending=ending)


def _gta(root: Path) -> list[ImageSet]:
    kinds = {"*[0-9].png": LABEL_IDS, "*_labelTrainIds.png": TRAIN_IDS}
    return [_benchmark(root / "gta/images", ".png", root / "gta/labels", kinds)]


def _synthia(root: Path) -> list[ImageSet]:
    images, labels = (_place(root / "synthia", folder, "RAND_CITYSCAPES") for folder in ("RGB", "GT/LABELS"))
    return [_benchmark(images, ".png", labels, {"*[0-9].png": SYNTHIA_RED, "*_labelTrainIds.png": TRAIN_IDS})]


def _cityscapes(part: str, root: Path) -> list[ImageSet]:
    """The test labels are placeholders."""
    images = _place(root / "cityscapes", f"leftImg8bit/{part}", "leftImg8bit_trainvaltest")
    labels = _place(root / "cityscapes", f"gtFine/{part}", "gtFine_trainvaltest")
    kinds = {"*_gtFine_labelIds.png": LABEL_IDS, "*_gtFine_labelTrainIds.png": TRAIN_IDS}
    return [_benchmark(images, "_leftImg8bit.png", None if part == "test" else labels, kinds)]


def _acdc(part: str, root: Path) -> list[ImageSet]:
    """A set for each condition, and MIC's merged copy if any is missing. The twins in `<part>_ref` are never opened."""
    sets = []
    for condition in (*CONDITIONS, ""):
        images = _place(root / "acdc", f"rgb_anon/{condition}/{part}", "rgb_anon_trainvaltest")
        labels = None if part == "test" else _place(root / "acdc", f"gt/{condition}/{part}", "gt_trainval")
        sets.append(_benchmark(images, "_rgb_anon.png", labels, {"*_gt_labelTrainIds.png": TRAIN_IDS}))
        sets[-1].condition = condition
    return [image_set for image_set in sets if Path(image_set.folder).is_dir()][: len(CONDITIONS)] or sets[:1]


def _dark_zurich(part: str, root: Path) -> list[ImageSet]:
    """Night only. The daytime twins' names end like the night frames', so they are told apart by folder."""
    base, archives = root / "dark_zurich", (f"Dark_Zurich_{part}_anon", "Dark_Zurich_test_anon_withoutGt")
    images, labels = (_place(base, f"{top}/{part}/night", *archives) for top in ("rgb_anon", "gt"))
    kinds = {"*_gt_labelTrainIds.png": TRAIN_IDS}
    return [_benchmark(images, "_rgb_anon.png", labels if part == "val" else None, kinds)]


def _camvid(part: str, dusk: bool, root: Path) -> list[ImageSet]:
    base = root / "CamVid" if (root / "CamVid").is_dir() else root / "camvid"
    encoding = LabelEncoding(_indices(range(11), 12), "Use the 11-class copy of CamVid.")
    filters = (NameFilter(["0001TP*"]), NameFilter()) if dusk else (NameFilter(), NameFilter(["0001TP*"]))
    return [ImageSet(str(base / part), base / f"{part}annot", encoding, *filters)]


def _demo(part: str, _root: Path) -> list[ImageSet]:
    encoding = LabelEncoding(_indices(range(len(demo.CLASSES)), 0), "Delete its folder to draw the scenes again.")
    folder = demo.scenes(part)
    return [ImageSet(str(folder / "images"), folder / "labels", encoding)]


Layout = tuple[Callable[[Path], list[ImageSet]], int | None]
"""What gives a split's sets below the data folder, and how many images it has when whole."""


@dataclass(frozen=True)
class DataSet:
    splits: Mapping[str, Layout]
    class_set: ClassSet = CITYSCAPES
    classes: str = "cityscapes"  # what `copt-embed --classes` takes
    objects: Sequence[str] = (*CITYSCAPES.names[6:8], *CITYSCAPES.names[11:])  # the feature-distance classes
    source_size: tuple[int, int] | None = None
    margins: tuple[int, int, int, int] = (0, 0, 0, 0)
    means: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # further mIoUs, and the classes they leave out
    submission: Mapping[str, Sequence[int]] = field(default_factory=dict)  # a zip's folders, and each class's value


def _parts(name: str, sets: Callable[[str, Path], list[ImageSet]], **sizes: int | None) -> dict[str, Layout]:
    return {f"{name}/{part}": (partial(sets, part), size) for part, size in sizes.items()}


DATA_SETS = (
    DataSet({"gta": (_gta, 24966)}, source_size=(2560, 1440)),
    DataSet(
        {"synthia": (_synthia, 9400)},
        source_size=(2560, 1520),
        means={"miou16": _NOT_IN_SYNTHIA, "miou13": (*_NOT_IN_SYNTHIA, "wall", "fence", "pole")},
    ),
    DataSet(
        _parts("cityscapes", _cityscapes, train=2975, val=500, test=1525),
        source_size=(2048, 1024),
        margins=(30, 240, 30, 30),
        submission={"": CITYSCAPES_IDS},
    ),
    DataSet(_parts("acdc", _acdc, train=1600, val=406, test=2000), submission={"labelTrainIds/": range(19)}),
    DataSet(  # full confidence and no invalid pixels give the plain IoU
        _parts("dark_zurich", _dark_zurich, train=2416, val=50, test=151),
        submission={"labelTrainIds/": range(19), "labelTrainIds_invalid/": range(19), "confidence/": [65535] * 19},
    ),
    DataSet(
        {
            "camvid/day": (partial(_camvid, "train", False), 305),
            "camvid/dusk-train": (partial(_camvid, "train", True), 62),
            "camvid/dusk-test": (partial(_camvid, "test", True), 62),
        },
        CAMVID,
        classes="camvid",
        objects=("traffic sign", "car", "pedestrian", "bicyclist"),
    ),
    DataSet(_parts("demo", _demo, **dict.fromkeys(demo.PARTS)), demo.CLASSES),
)
_BY_SPLIT = {name: record for record in DATA_SETS for name in record.splits}


def data_set(name: str) -> DataSet:
    """The record that holds a split, such as `gta` or `cityscapes/train`."""
    if record := _BY_SPLIT.get(name.lower()):
        return record
    names = ", ".join(_BY_SPLIT)
    raise UserError(f"There is no data set {name!r}; the nearest is {nearest(name, _BY_SPLIT)}. All: {names}.")


def named_split(name: str, root: Path, labelled: bool, role: Role = "val") -> Split:
    record, name = data_set(name), name.lower()
    layout, official_size = record.splits[name]
    sets, moved = layout(root), None if root.exists() else moved_to(root, [Path()])
    if labelled and not sets[0].labels:
        raise UserError(f"{name} has no labels, so it can only be the target.")
    for image_set in sets:
        image_set.encoding = image_set.encoding if labelled else None
        image_set.if_missing = "Unzip the data set there, or pass the folder that holds the data sets as --data."
        if moved:
            image_set.if_missing = f"If the project has moved, pass --data {quoted(moved)}"
    return fill_split(Split(name, Path(sets[0].folder), record.class_set, official_size), role, sets)
