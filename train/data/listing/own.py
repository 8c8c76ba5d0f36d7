"""Listing one set of images and labels: a user's own, CamVid or the demo."""

from collections.abc import Sequence
from pathlib import Path

from copt_uda.classes import ClassSet
from copt_uda.data_file import Folders
from copt_uda.errors import UserError, listing
from copt_uda.io.folders import file_name

from ..labels.coco import coco_drawings
from ..labels.labelme import LabelMeDrawing
from ..labels.masks import LabelEncoding
from ..labels.yolo import YoloDrawing
from .pairing import Pairing, pair_stems, stem_key
from .selection import Selection, is_rare, located
from .split import Drawing, ImageSet, Sample, Split
from .unread import nothing_in


def paired_split(
    name: str,
    base: Path,
    folders: Folders,
    classes: ClassSet,
    encoding: LabelEncoding | None,
    *,
    partly: bool = False,
    label_folders: Sequence[Path] = (),
) -> Split:
    """The images of `folders`; or, given a `coding`, those with labels, which all need unless `partly`."""
    split = Split(name, located(base, folders.images), classes, exact_labels=True)
    labels = [located(base, folders.labels)] if folders.labels else []
    try:
        selection = Selection(base, folders, [*label_folders, *labels], partly or encoding is None)
        split.notices += selection.notices
        lister = _Lister(split, selection, folders, encoding, partly)
        if encoding is None or not labels or not selection.chosen:
            lister.without_labels()
        elif labels[0].suffix.lower() == ".json" and labels[0].is_file():
            lister.from_coco(labels[0], encoding)
        else:
            lister.from_folder(labels[0])
    except UserError as error:
        split.problems.append(str(error))
    return split


class _Lister:
    def __init__(
        self, split: Split, selection: Selection, folders: Folders, encoding: LabelEncoding | None, partly: bool
    ):
        self.split, self.selection, self.folders, self.encoding, self.partly = (
            split,
            selection,
            folders,
            encoding,
            partly,
        )
        self.folder, self.images, self.note = split.folder, selection.chosen, split.notices.append
        self.image_set = ImageSet(str(self.folder), tuple(folders.bands) or None, folders.range, folders.masks_drawn)

    def _add(self, image: str, label: str | None = None, drawing: Drawing | None = None) -> None:
        self.split.samples.append(
            Sample(image, f"{self.folder}/{image}", label, self.encoding, "", self.image_set, drawing)
        )

    def without_labels(self) -> None:
        usual = [name for name in self.images if not is_rare(name)]
        if usual and (rare := list(filter(is_rare, self.images))):  # most often previews
            self.note(f"{listing(rare, 3)} in {self.folder} are passed over. To use them, `include` them in a set.")
        for image in usual or self.images:
            self._add(image)

    def from_coco(self, file: Path, encoding: LabelEncoding) -> None:
        files = self.selection.files
        drawings, missing = coco_drawings(file, self.folder, files, encoding, self.folders.masks_drawn)
        if missing := list(filter(self.selection.wants, missing)):
            raise UserError(
                f"{file} lists {listing(missing, 3)}, which {self.folder} does not hold; it has {listing(files[:2])}. "
                "Correct `images`, add the files, or name them under `exclude`."
            )
        listed = [image for image in self.images if image in drawings]
        if self.partly and (blank := [image for image in listed if not drawings[image].shapes]):
            self.note(f"{file} has no annotation for {listing(blank, 3)}, so they count as unlabelled.")
            listed = [image for image in listed if drawings[image].shapes]
        if not listed:
            raise UserError(f"{file} labels none of the images chosen from {self.folder}. Check both paths.")
        if len(listed) < len(self.images) and not self.partly:
            self.note(f"Only the {len(listed):,} images that {file} lists are used, of {len(self.images):,}.")
        for image in listed:
            self._add(image, str(file), drawings[image])

    def from_folder(self, folder: Path) -> None:
        files = self.selection.label_files(folder)
        if not files:
            raise UserError(f"The labels of {self.split.name} are missing: {nothing_in(folder, 'labels')}")
        suffix, image_of, label_of = Path(files[0]).suffix.lower(), _by_stem(self.images), _by_stem(files)
        pairing = self._pairing(list(image_of), list(label_of), folder, files)
        lacking = []
        for stem, images in image_of.items():
            image, labels = images[0], label_of.pop(pairing.labels.get(stem, ""), [])
            for where, names in ((self.folder, images), (folder, labels)):
                self.split.problems += [
                    f"{where / names[0]} and {where / name} have one stem. Rename or remove one." for name in names[1:]
                ]
            if labels:
                self._add(image, f"{folder}/{labels[0]}", self._drawing(f"{folder}/{labels[0]}", suffix))
            else:
                lacking.append(image)
                if suffix == ".txt" and not self.partly:  # the image stands in for the file that it does not need
                    self._add(image, f"{self.folder}/{image}", YoloDrawing(None, True))
        self._report(pairing, folder, suffix, [] if self.partly else lacking, [x[0] for x in label_of.values()])

    def _drawing(self, path: str, suffix: str) -> Drawing | None:
        if suffix == ".txt":
            return YoloDrawing(path, bool(self.folders.classes))
        return LabelMeDrawing(path) if suffix == ".json" else None

    def _pairing(self, images: list[str], labels: list[str], folder: Path, files: Sequence[str]) -> Pairing:
        pairing = pair_stems(images, labels)
        if pairing.by_affix and len(self.images) < len(self.selection.files):
            # With `include: day_*`, the masks of night_* must not pass for those of another prefix.
            chosen, whole = set(images), pair_stems(list(_by_stem(self.selection.files)), labels)
            taken = {label for image, label in whole.labels.items() if image not in chosen}
            pairing = pair_stems(images, [label for label in labels if label not in taken])
        if pairing.rival:
            raise UserError(
                f"The images in {self.folder} pair as well with {pairing.label_rule} in {folder} as with "
                f'{pairing.rival}. Leave one kind out, as with `exclude: "{pairing.rival}.*"`.'
            )
        if not pairing.labels:
            fix = "Their stems must be equal, but for a constant prefix or suffix. Check both paths, or rename them."
            if len(files) <= 6 and files[0].lower().endswith(".json"):
                fix = f"If that is a COCO file, name it: `labels: {self.folders.labels}/{files[0]}`."
            raise UserError(
                f"No image in {self.folder} ({listing(self.images[:2])}) pairs with a label in {folder} "
                f"({listing(files[:2])}). {fix}"
            )
        return pairing

    def _report(self, pairing: Pairing, folder: Path, suffix: str, lacking: list[str], spare: list[str]) -> None:
        first = next(sample for sample in self.split.samples if sample.label != sample.image)
        example = f"{file_name(first.image)} pairs with {file_name(first.label or '')}"
        if pairing.by_affix:
            self.note(f"In {self.folder}, {example}, by the rule {pairing.image_rule} with {pairing.label_rule}.")
        if suffix not in (".json", ".txt"):
            self.split.problems += [
                f"{self.folder / image} has no mask in {folder}, where {example}. Add one, or remove the image."
                for image in lacking
                if is_rare(first.image) or not is_rare(image)
            ]
        elif lacking:
            outcome = "left out" if suffix == ".json" else f"all {self.split.classes.names[0]}"
            self.note(f"{listing(lacking, 3)} in {self.folder} have no {suffix} file, and so are {outcome}.")
        self.split.problems += [
            f"{folder / label} has no image in {self.folder}, where {example}. Add one, or remove the label."
            for label in spare
            if not (self.folders.include or self.folders.exclude) and (is_rare(first.label or "") or not is_rare(label))
        ]


def _by_stem(files: Sequence[str]) -> dict[str, list[str]]:
    """A GIF or PPM gives way to another kind of file with its stem."""
    found: dict[str, list[str]] = {}
    for name in files:
        found.setdefault(stem_key(name), []).append(name)
    return {stem: [name for name in names if not is_rare(name)] or names for stem, names in found.items()}
