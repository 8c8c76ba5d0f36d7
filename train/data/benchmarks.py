"""GTA5, SYNTHIA, Cityscapes, ACDC and Dark Zurich, as they unzip or as prepared for DAFormer and MIC."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from copt_uda.classes import CITYSCAPES, IGNORE
from copt_uda.io.folders import file_name, find_images

from .labels import Coding
from .split import Sample, Split

CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
SYNTHIA_IDS = (3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11)
CONDITIONS = ("fog", "night", "rain", "snow")
_FIX = "Restore the file from the data set's download."


def _rows(ids: Sequence[int], known: int) -> dict[int, int]:
    """Ids below `known` that are no class are ignored."""
    return dict.fromkeys([*range(known), 255], IGNORE) | {value: row for row, value in enumerate(ids)}


LABEL_IDS = Coding(_rows(CITYSCAPES_IDS, 35), _FIX)
TRAIN_IDS = Coding(_rows(range(19), 19), _FIX)
SYNTHIA_RED = Coding(_rows(SYNTHIA_IDS, 23), _FIX, "red")


@dataclass(frozen=True)
class Benchmark:
    """Where one split's files lie. Images and labels pair by file name, less these suffixes."""

    folder: str
    images: Sequence[str]
    image_suffix: str
    labels: Sequence[str]
    label_suffixes: Mapping[str, Coding]
    official_size: int
    archives: Sequence[str] = ()
    """Folders that unzipping may put between `folder` and the files."""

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
            parts = folder.split("/")
            condition = parts[1] if self.folder == "acdc" and parts[1] in CONDITIONS else ""
            for archive in ("", *self.archives):
                if (base / archive / folder).is_dir():
                    yield base / archive / folder, condition


def _cityscapes(part: str, size: int) -> Benchmark:
    suffixes = {"_gtFine_labelIds.png": LABEL_IDS, "_gtFine_labelTrainIds.png": TRAIN_IDS}
    labels = [] if part == "test" else [f"gtFine/{part}"]  # the test labels are placeholders
    archives = ["leftImg8bit_trainvaltest", "gtFine_trainvaltest"]
    return Benchmark("cityscapes", [f"leftImg8bit/{part}"], "_leftImg8bit.png", labels, suffixes, size, archives)


def _acdc(part: str, size: int) -> Benchmark:
    """The clear-weather twins lie in `<part>_ref`, which is never opened."""
    images, labels = ([*(f"{top}/{c}/{part}" for c in CONDITIONS), f"{top}/{part}"] for top in ("rgb_anon", "gt"))
    labels = [] if part == "test" else labels
    suffixes = {"_gt_labelTrainIds.png": TRAIN_IDS}
    return Benchmark("acdc", images, "_rgb_anon.png", labels, suffixes, size, ["rgb_anon_trainvaltest", "gt_trainval"])


def _dark_zurich(part: str, size: int) -> Benchmark:
    """Night only. The daytime twins' names end like the night frames', so they are told apart by folder."""
    labels = ["gt/val/night"] if part == "val" else []
    archives = [f"Dark_Zurich_{part}_anon", "Dark_Zurich_test_anon_withoutGt"]
    suffixes = {"_gt_labelTrainIds.png": TRAIN_IDS}
    return Benchmark("dark_zurich", [f"rgb_anon/{part}/night"], "_rgb_anon.png", labels, suffixes, size, archives)


SPLITS = {
    "gta": Benchmark(
        "gta", ["images"], ".png", ["labels"], {".png": LABEL_IDS, "_labelTrainIds.png": TRAIN_IDS}, 24966
    ),
    "synthia": Benchmark(
        "synthia",
        ["RGB"],
        ".png",
        ["GT/LABELS"],
        {".png": SYNTHIA_RED, "_labelTrainIds.png": TRAIN_IDS},
        9400,
        ["RAND_CITYSCAPES"],
    ),
    "cityscapes/train": _cityscapes("train", 2975),
    "cityscapes/val": _cityscapes("val", 500),
    "cityscapes/test": _cityscapes("test", 1525),
    "acdc/train": _acdc("train", 1600),
    "acdc/val": _acdc("val", 406),
    "acdc/test": _acdc("test", 2000),
    "dark_zurich/train": _dark_zurich("train", 2416),
    "dark_zurich/val": _dark_zurich("val", 50),
    "dark_zurich/test": _dark_zurich("test", 151),
}
