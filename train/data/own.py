"""Listing one set of images and labels: a user's own, CamVid or the demo."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from copt_uda.classes import ClassSet
from copt_uda.data_file import Folders
from copt_uda.errors import UserError, listing
from copt_uda.io.folders import file_name, find_files, find_images
from copt_uda.io.images import RARE_SUFFIXES

from .annotations.coco import coco_drawings
from .annotations.labelme import LabelMeDrawing
from .annotations.yolo import OTHER_TEXT, YoloDrawing
from .labels import Coding
from .pairing import Pairing, pair_stems, stem_key
from .selection import Patterns, looks_like_mask, masks_among, predictions_among
from .split import Drawing, Reading, Sample, Split
from .unread import nothing_in


def located(base: Path, typed: str) -> Path:
    return base / Path(typed.replace("\\", "/")).expanduser()


def paired_split(name: str, base: Path, folders: Folders, classes: ClassSet, coding: Coding | None) -> Split:
    """The images of `folders`, with their labels if there is a `coding` to read them by."""
    return OneSet(Split(name, located(base, folders.images), classes, exact_labels=True), base, folders).fill(coding)


@dataclass
class OneSet:
    split: Split
    """Receives the samples, problems and notices."""
    base: Path
    folders: Folders
    partly: bool = False
    """Whether any share of the images may have labels, as in the target."""
    label_folders: Sequence[Path] = ()
    """Those of all sets, whose files are never images."""
    masks: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        folders = self.folders
        self.folder = self.split.folder
        self.labels = located(self.base, folders.labels) if folders.labels else None
        self.include, self.exclude = Patterns(folders.include, self.base), Patterns(folders.exclude, self.base)
        self.filtered = bool(folders.include or folders.exclude)
        self.reading = Reading(str(self.folder), tuple(folders.bands) or None, folders.range, folders.masks_drawn)

    def fill(self, coding: Coding | None) -> Split:
        images = self._images(labelled=coding is not None and not self.partly)
        if not images:
            return self.split
        if coding is None or self.labels is None:
            self.split.samples = [self._sample(image) for image in self._without_rare(images)]
        elif self.labels.is_file() and self.labels.suffix.lower() == ".json":
            self._from_coco(self.labels, images, coding)
        else:
            self._from_folder(self.labels, images, coding)
        return self.split

    def _sample(
        self, image: str, label: str | None = None, coding: Coding | None = None, drawing: Drawing | None = None
    ) -> Sample:
        return Sample(image, f"{self.folder}/{image}", label, coding, "", self.reading, drawing)

    def _images(self, labelled: bool) -> Sequence[str]:
        real, folders = self.folder.resolve(), [path.resolve() for path in [*self.label_folders, self.labels] if path]
        inner = tuple(f"{path.relative_to(real).as_posix()}/" for path in folders if real in path.parents)
        files = [name for name in find_images(self.folder) if not name.startswith(inner)]
        shared = real in folders
        if shared or not labelled:
            results = predictions_among(files)
            files = [name for name in files if name not in results]
            expected = shared and not find_files(self.folder, (".json", ".txt"))
            self.masks = masks_among(self.folder, files, expected)
            if others := sorted(results if shared else results | self.masks):
                self._note(f"These files in {self.folder} are masks or predictions, not images: {listing(others, 3)}.")
        self.files = [name for name in files if name not in self.masks]
        chosen = [name for name in self.files if not self.folders.include or self.include.match(name)]
        chosen = [name for name in chosen if not self.exclude.match(name)]
        if self.files and not chosen:
            self.split.problems.append(
                f"`include` and `exclude` leave none of the images in {self.folder}, which have names such as "
                f"{listing(self.files[:2])}. Correct them."
            )
        elif chosen and (unmatched := sorted(self.include.typed[key] for key in self.include.unmatched)):
            self._note(f"`include` names {listing(unmatched, 3)}, which {self.folder} does not hold.")
        return chosen

    def _without_rare(self, images: Sequence[str]) -> Sequence[str]:
        """A GIF or PPM among other kinds of image is most often a preview."""
        usual = [name for name in images if not name.lower().endswith(RARE_SUFFIXES)]
        if usual and (rare := sorted(set(images) - set(usual))):
            self._note(
                f"{listing(rare, 3)} in {self.folder} are passed over. To use them, give them a set of their own."
            )
        return usual or images

    def _from_coco(self, file: Path, images: Sequence[str], coding: Coding) -> None:
        try:
            drawings, missing = coco_drawings(file, self.folder, self.files, coding, self.folders.masks_drawn)
        except UserError as error:
            self.split.problems.append(str(error))
            return
        wanted = [name for name in missing if (not self.folders.include or self.include.match(name))]
        if wanted := [name for name in wanted if not self.exclude.match(name)]:
            self.split.problems.append(
                f"{file} lists {listing(wanted, 3)}, which {self.folder} does not hold; it has "
                f"{listing(self.files[:2])}. Correct `images`, add the files, or name them under `exclude`."
            )
        listed = [image for image in images if image in drawings]
        if self.partly and (blank := [image for image in listed if not drawings[image].shapes]):
            self._note(f"{file} has no annotation for {listing(blank, 3)}, so they count as unlabelled.")
            listed = [image for image in listed if drawings[image].shapes]
        self.split.samples = [self._sample(image, str(file), coding, drawings[image]) for image in listed]
        if not listed and not wanted:
            self.split.problems.append(f"{file} labels none of the images chosen from {self.folder}. Check both paths.")
        elif len(listed) < len(images) and not self.partly:
            self._note(
                f"{file} lists {len(listed):,} of the {len(images):,} images in {self.folder}; only those are used."
            )

    def _label_files(self, folder: Path, images: Sequence[str]) -> Sequence[str]:
        """Masks, LabelMe files or YOLO files. Those two often lie beside copies of their images."""
        real, inside = folder.resolve(), self.folder.resolve()
        inner = f"{inside.relative_to(real).as_posix()}/" if real in inside.parents else "/"
        masks = sorted(self.masks) if real == inside else [n for n in find_images(folder) if not n.startswith(inner)]
        stems = {file_name(stem_key(name)) for name in [*images, *masks]}
        texts = [
            [
                name
                for name in find_files(folder, (suffix,))
                if not OTHER_TEXT.fullmatch(file_name(name)) or file_name(stem_key(name)) in stems
            ]
            for suffix in (".json", ".txt")
        ]
        for files in texts:
            if any(file_name(stem_key(name)) in stems for name in files) and not (
                masks and looks_like_mask(folder / masks[0])
            ):
                return files
        return masks or texts[0] or texts[1]

    def _from_folder(self, folder: Path, images: Sequence[str], coding: Coding) -> None:
        files = [name for name in self._label_files(folder, images) if not self.exclude.match(name)]
        if not files:
            self.split.problems.append(f"The labels of {self.split.name} are missing: {nothing_in(folder, 'labels')}")
            return
        suffix = Path(files[0]).suffix.lower()
        image_of, label_of = _by_stem(images), _by_stem(files)
        pairing = pair_stems(list(image_of), list(label_of))
        if problem := self._failure(pairing, folder, images, files):
            self.split.problems.append(problem)
            return
        lacking = []
        for stem, (image, *twins) in image_of.items():
            label, *others = label_of.pop(pairing.labels.get(stem, ""), [""])
            for where, first, more in ((self.folder, image, twins), (folder, label, others)):
                self.split.problems += [
                    f"{where / first} and {where / x} have one stem. Rename or remove one." for x in more
                ]
            path = f"{folder}/{label}"
            if label:
                drawings: dict[str, Drawing] = {
                    ".json": LabelMeDrawing(path),
                    ".txt": YoloDrawing(path, bool(self.folders.classes)),
                }
                self.split.samples.append(self._sample(image, path, coding, drawings.get(suffix)))
            elif suffix == ".txt" and not self.partly:
                self.split.samples.append(
                    self._sample(image, f"{self.folder}/{image}", coding, YoloDrawing(None, True))
                )
            lacking += [image] * (not label)
        self._report(pairing, folder, suffix, lacking, [names[0] for names in label_of.values()])

    def _failure(self, pairing: Pairing, folder: Path, images: Sequence[str], files: Sequence[str]) -> str | None:
        if pairing.rival:
            return (
                f"The images in {self.folder} pair as well with {pairing.label_rule} in {folder} as with "
                f'{pairing.rival}. Leave one kind out, as with `exclude: "{pairing.rival}.*"`.'
            )
        if pairing.labels:
            return None
        coco = len(files) <= 4 and files[0].lower().endswith(".json")
        return (
            f"No image in {self.folder} ({listing(images[:2])}) pairs with a label in {folder} ({listing(files[:2])}). "
            + (
                f"If that is a COCO file, name it: `labels: {self.folders.labels}/{files[0]}`."
                if coco
                else "Their stems must be equal, but for a constant prefix or suffix. Check both paths, or rename them."
            )
        )

    def _report(
        self, pairing: Pairing, folder: Path, suffix: str, lacking: Sequence[str], spare: Sequence[str]
    ) -> None:
        first = next(sample for sample in self.split.samples if sample.label != sample.image)
        example = f"{file_name(first.image)} pairs with {file_name(first.label or '')}"
        if pairing.by_affix:
            self._note(f"In {self.folder}, {example}, by the rule {pairing.image_rule} with {pairing.label_rule}.")
        if suffix in (".json", ".txt"):
            outcome = "are left out" if suffix == ".json" else f"are all {self.split.classes.names[0]}"
            if lacking and not self.partly:
                self._note(f"{listing(lacking, 3)} in {self.folder} have no {suffix} file, and so {outcome}.")
        elif not self.partly:
            self.split.problems += [
                f"{self.folder / image} has no mask in {folder}, where {example}. Add one, or remove the image."
                for image in lacking
                if not image.lower().endswith(RARE_SUFFIXES) or first.image.lower().endswith(RARE_SUFFIXES)
            ]
        self.split.problems += [
            f"{folder / label} has no image in {self.folder}, where {example}. Add one, or remove the label."
            for label in spare
            if not self.filtered and (suffix in RARE_SUFFIXES or not label.lower().endswith(RARE_SUFFIXES))
        ]

    def _note(self, text: str) -> None:
        self.split.notices.append(text)


def _by_stem(files: Sequence[str]) -> dict[str, list[str]]:
    """A GIF or PPM gives way to another kind of file with its stem."""
    found: dict[str, list[str]] = {}
    for name in files:
        found.setdefault(stem_key(name), []).append(name)
    return {stem: [n for n in names if not n.lower().endswith(RARE_SUFFIXES)] or names for stem, names in found.items()}
