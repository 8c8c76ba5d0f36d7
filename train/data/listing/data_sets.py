"""One record for each built-in data set. The benchmarks are read as they unzip, or as prepared for MIC."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from copt_uda.classes import CAMVID, CITYSCAPES, IGNORE
from copt_uda.data_file import Folders
from copt_uda.errors import UserError, nearest
from copt_uda.io.folders import file_name, find_images

from ..labels.masks import LabelEncoding
from . import demo
from .own import paired_split
from .split import Sample, Split

CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
SYNTHIA_IDS = (3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11)
CONDITIONS = ("fog", "night", "rain", "snow")
_NOT_IN_SYNTHIA = ("terrain", "truck", "train")  # their pixels still count against the others, as in MIC
_FIX = "Restore the file from the data set's download."


def _rows(ids: Sequence[int], known: int) -> dict[int, int]:
    """Ids below `known` that are no class are ignored."""
    return dict.fromkeys([*range(known), 255], IGNORE) | {value: row for row, value in enumerate(ids)}


LABEL_IDS = LabelEncoding(_rows(CITYSCAPES_IDS, 35), _FIX, raw_ids=True)
TRAIN_IDS = LabelEncoding(_rows(range(19), 19), _FIX)
SYNTHIA_RED = LabelEncoding(_rows(SYNTHIA_IDS, 23), _FIX, "red", raw_ids=True)


@dataclass(frozen=True)
class Benchmark:
    """Where one split's files lie. Images and labels pair by file name, less these suffixes."""

    folder: str
    images: Sequence[str]
    image_suffix: str
    labels: Sequence[str]
    label_suffixes: Mapping[str, LabelEncoding]
    official_size: int
    archives: Sequence[str] = ()
    """Folders that unzipping may put between `folder` and the files."""
    conditions: Sequence[str] = ()

    def __call__(self, name: str, root: Path, labelled: bool) -> Split:
        base = root / self.folder
        split = Split(name, base / self.images[0], CITYSCAPES, official_size=self.official_size)
        images = self._by_stem(base, self.images, [self.image_suffix])
        labels = self._by_stem(base, self.labels, list(self.label_suffixes)) if labelled else {}
        for stem, (image, _, condition) in sorted(images.items()):
            if not labelled:
                split.samples.append(Sample(stem, image, condition=condition))
            elif stem in labels:
                label, suffix, _ = labels[stem]
                split.samples.append(Sample(stem, image, label, self.label_suffixes[suffix], condition))
            elif self.labels:
                wanted = f"{stem}{next(iter(self.label_suffixes))} below {base / self.labels[0]}"
                split.problems.append(f"{image} has no label {wanted}. Unzip the labels, or remove the image.")
        if images and labelled and not self.labels:
            split.problems.append(f"{name} has no labels, so it can only be the target.")
        return split

    def _by_stem(self, base: Path, folders: Sequence[str], suffixes: list[str]) -> dict[str, tuple[str, str, str]]:
        """Path, suffix and condition. Of two files for one stem, the earlier folder and suffix win."""
        found: dict[str, tuple[str, str, str]] = {}
        for folder, condition in self._existing(base, folders):
            names = find_images(folder)
            for suffix in suffixes:
                for relative in names:
                    if relative.endswith(suffix):
                        stem = file_name(relative).removesuffix(suffix)
                        if suffix != ".png" or not stem.endswith("_labelTrainIds"):
                            found.setdefault(stem, (f"{folder}/{relative}", suffix, condition))
        return found

    def _existing(self, base: Path, folders: Sequence[str]) -> Iterator[tuple[Path, str]]:
        for folder in folders:
            for archive in ("", *self.archives):
                if (base / archive / folder).is_dir():
                    yield base / archive / folder, next((c for c in self.conditions if f"/{c}/" in folder), "")


def _cityscapes(part: str, size: int) -> Benchmark:
    suffixes = {"_gtFine_labelIds.png": LABEL_IDS, "_gtFine_labelTrainIds.png": TRAIN_IDS}
    labels = [] if part == "test" else [f"gtFine/{part}"]  # the test labels are placeholders
    archives = ["leftImg8bit_trainvaltest", "gtFine_trainvaltest"]
    return Benchmark("cityscapes", [f"leftImg8bit/{part}"], "_leftImg8bit.png", labels, suffixes, size, archives)


def _acdc(part: str, size: int) -> Benchmark:
    """The clear-weather twins lie in `<part>_ref`, which is never opened."""
    images, labels = ([*(f"{top}/{c}/{part}" for c in CONDITIONS), f"{top}/{part}"] for top in ("rgb_anon", "gt"))
    labels = [] if part == "test" else labels
    suffixes, archives = {"_gt_labelTrainIds.png": TRAIN_IDS}, ["rgb_anon_trainvaltest", "gt_trainval"]
    return Benchmark("acdc", images, "_rgb_anon.png", labels, suffixes, size, archives, CONDITIONS)


def _dark_zurich(part: str, size: int) -> Benchmark:
    """Night only. The daytime twins' names end like the night frames', so they are told apart by folder."""
    labels = ["gt/val/night"] if part == "val" else []
    archives = [f"Dark_Zurich_{part}_anon", "Dark_Zurich_test_anon_withoutGt"]
    suffixes = {"_gt_labelTrainIds.png": TRAIN_IDS}
    return Benchmark("dark_zurich", [f"rgb_anon/{part}/night"], "_rgb_anon.png", labels, suffixes, size, archives)


def _camvid(part: str, dusk: str, size: int, name: str, root: Path, labelled: bool) -> Split:
    folders = Folders.model_validate({"images": part, "labels": f"{part}annot", dusk: "0001TP*"})
    encoding = LabelEncoding({row: row for row in range(11)} | {11: IGNORE}, "Use the 11-class copy of CamVid.")
    base = root / "CamVid" if (root / "CamVid").is_dir() else root / "camvid"
    return replace(paired_split(name, base, folders, CAMVID, encoding if labelled else None), official_size=size)


def _demo(name: str, root: Path, labelled: bool) -> Split:
    encoding = LabelEncoding(
        {row: row for row in range(len(demo.CLASSES))}, "Delete its folder to draw the scenes again."
    )
    folder, folders = demo.scenes(name.removeprefix("demo/")), Folders(images="images", labels="labels")
    return paired_split(name, folder, folders, demo.CLASSES, encoding if labelled else None)


@dataclass(frozen=True)
class DataSet:
    splits: Mapping[str, Callable[[str, Path, bool], Split]]
    classes: str = "cityscapes"  # what `copt-embed --classes` takes
    objects: Sequence[str] = (*CITYSCAPES.names[6:8], *CITYSCAPES.names[11:])  # the feature-distance classes
    source_size: tuple[int, int] | None = None
    margins: tuple[int, int, int, int] = (0, 0, 0, 0)
    means: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # further mIoUs, and the classes they leave out
    submission: Mapping[str, Sequence[int]] = field(default_factory=dict)  # a zip's folders, and each class's value


def _parts(name: str, layout: Callable[[str, int], Benchmark], *sizes: int) -> dict[str, Benchmark]:
    return {f"{name}/{part}": layout(part, size) for part, size in zip(("train", "val", "test"), sizes, strict=True)}


_GTA, _SYNTHIA = ({".png": encoding, "_labelTrainIds.png": TRAIN_IDS} for encoding in (LABEL_IDS, SYNTHIA_RED))
DATA_SETS = (
    DataSet({"gta": Benchmark("gta", ["images"], ".png", ["labels"], _GTA, 24966)}, source_size=(2560, 1440)),
    DataSet(
        {"synthia": Benchmark("synthia", ["RGB"], ".png", ["GT/LABELS"], _SYNTHIA, 9400, ["RAND_CITYSCAPES"])},
        source_size=(2560, 1520),
        means={"miou16": _NOT_IN_SYNTHIA, "miou13": (*_NOT_IN_SYNTHIA, "wall", "fence", "pole")},
    ),
    DataSet(
        _parts("cityscapes", _cityscapes, 2975, 500, 1525),
        source_size=(2048, 1024),
        margins=(30, 240, 30, 30),
        submission={"": CITYSCAPES_IDS},
    ),
    DataSet(_parts("acdc", _acdc, 1600, 406, 2000), submission={"labelTrainIds/": range(19)}),
    DataSet(  # full confidence and no invalid pixels give the plain IoU
        _parts("dark_zurich", _dark_zurich, 2416, 50, 151),
        submission={"labelTrainIds/": range(19), "labelTrainIds_invalid/": range(19), "confidence/": [65535] * 19},
    ),
    DataSet(
        {
            "camvid/day": partial(_camvid, "train", "exclude", 305),
            "camvid/dusk-train": partial(_camvid, "train", "include", 62),
            "camvid/dusk-test": partial(_camvid, "test", "include", 62),
        },
        classes="camvid",
        objects=("traffic sign", "car", "pedestrian", "bicyclist"),
    ),
    DataSet({f"demo/{part}": _demo for part in demo.PARTS}),
)
_BY_SPLIT = {name: record for record in DATA_SETS for name in record.splits}


def data_set(name: str) -> DataSet:
    """The record that holds a split, such as `gta` or `cityscapes/train`."""
    if record := _BY_SPLIT.get(name.lower()):
        return record
    names = ", ".join(_BY_SPLIT)
    raise UserError(f"There is no data set {name!r}; the nearest is {nearest(name, _BY_SPLIT)}. All: {names}.")


def named_split(name: str, root: Path, labelled: bool) -> Split:
    return data_set(name).splits[name.lower()](name.lower(), root, labelled)
