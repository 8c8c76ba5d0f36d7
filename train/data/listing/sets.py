"""Listing a role's sets: their images, and the label of each."""

import fnmatch
import re
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError, listing
from copt_uda.io.folders import file_name, find_files, without_suffix
from copt_uda.io.images import IMAGE_SUFFIXES
from copt_uda.io.results import is_result

from ..labels import points
from ..labels.encoding import LabelEncoding, Reader
from ..labels.formats import FILE_PER_IMAGE, FILE_PER_SET, MASKS, Format
from ..labels.masks import MASK_EVENNESS
from ..labels.shapes import no_shapes
from .answered import PointsFile, contradictions
from .pairing import files_named, grouped, pair, stem_key
from .selection import evenness_of, files_but, masks_among, without_previews
from .split import TIFF_SUFFIXES, ImageSet, Sample, Split
from .unread import nothing_in

Role = Literal["source", "target", "labelled", "val"]
"""`labelled` is the part of the target that a data file gives labels."""
_NOT_LABELS = re.compile(r"(classes|class_names|labels|notes|readme.*|licen[cs]e|train|val|test)\.(txt|json)", re.I)


def fill_split(split: Split, role: Role, sets: Sequence[ImageSet]) -> Split:
    """Give an empty split its samples, in the order of their names, and its problems and notices."""
    samples: dict[str, Sample] = {}
    points_files: dict[Path, PointsFile] = {}
    for number, image_set in enumerate(sets, 1):
        try:
            for sample in _Lister(split, role, image_set).samples(points_files):
                again = sample.name in samples and sample.label and not image_set.benchmark_ending
                name = f"{sample.name} ({number})" if again else sample.name
                samples.setdefault(name, sample._replace(name=name))
        except UserError as error:
            split.problems.append(str(error))
    split.samples = [samples[name] for name in sorted(samples)]
    if not split.problems:
        split.problems += [problem for file in points_files.values() for problem in islice(file.problems(), 10)]
        split.problems += islice(contradictions(split.samples), 10)
    if points_files and not (samples or split.problems):
        split.problems.append(f"No point in {listing(points_files)} names a class in one of the chosen images.")
    return split


def missing_images(role: Role, image_set: ImageSet) -> UserError:
    why = nothing_in(Path(image_set.folder), "images")
    return UserError(f"The {role.replace('labelled', 'target')} data is missing: {why} {image_set.if_missing}".strip())


def missing_labels(role: Role, labels: Path) -> UserError:
    return UserError(f"The {role.replace('labelled', 'target')} labels are missing: {nothing_in(labels, 'labels')}")


class _Lister:
    """Lists one set. Problems that leave the rest of it readable go to the split, and others are raised."""

    def __init__(self, split: Split, role: Role, image_set: ImageSet):
        self.split, self.role, self.set, self.folder = split, role, image_set, Path(image_set.folder)
        self.note, self.fault = split.notices.append, split.problems.append
        self.masks: set[str] = set()
        self.one_image = self.folder.suffix.lower() in IMAGE_SUFFIXES and self.folder.is_file()
        files = (
            [self.folder.name] if self.one_image else files_but(self.folder, IMAGE_SUFFIXES, image_set.label_folders)
        )
        self.files = files if image_set.benchmark_ending or self.one_image else self._photos_among(files)
        self.images = list(filter(self._wanted, self.files))
        if not self.files:
            raise missing_images(role, image_set)
        if not self.images:
            fix = image_set.if_missing or "Correct `include` or `exclude`."
            raise UserError(f"No image in {self.folder} is chosen. They have names such as {listing(files[:2])}. {fix}")
        if unmatched := sorted(image_set.include.entries[key] for key in image_set.include.unmatched):
            self.note(f"`include` names {listing(unmatched, 3)}, which {self.folder} does not hold.")
        if image_set.bands and not any(name.lower().endswith(TIFF_SUFFIXES) for name in self.images):
            self.fault(f"`bands` chooses among a TIFF's bands, and {self.folder} has no TIFF. Remove it from that set.")

    def _wanted(self, name: str) -> bool:
        return (self.set.include.matches(name) or not self.set.include.given) and not self.set.exclude.matches(name)

    def _photos_among(self, files: list[str]) -> list[str]:
        results = {name for name in files if is_result(self.folder / name)}
        holds_labels = self.folder.resolve() in [path.resolve() for path in self.set.label_folders]
        expected = holds_labels and not find_files(self.folder, (".json", ".txt"))
        if holds_labels or self.role in ("target", "labelled"):
            self.masks = masks_among(self.folder, _without_extras(self.folder, files), self.set.include, expected)
        photos = [name for name in files if name not in self.masks and name not in results]
        if expected and photos and not self.masks and evenness_of(self.folder, photos) > MASK_EVENNESS:
            raise UserError(f"{self.folder} is named as `images`, but it holds a set's masks. Name the images' folder.")
        if others := sorted(results - self.masks if holds_labels else results | self.masks):
            self.note(f"These files in {self.folder} are masks or predictions, not images: {listing(others, 3)}.")
        return photos

    def samples(self, points_files: dict[Path, PointsFile]) -> list[Sample]:
        labels, encoding = self.set.labels, self.set.encoding
        if labels and encoding:
            if labels.suffix.lower() in points.SUFFIXES and labels.is_file():
                return self._from_points(points_files.setdefault(labels, PointsFile(labels)), encoding)
            if labels.suffix.lower() in FILE_PER_SET and labels.is_file():
                return self._from_file(labels, encoding)
            return [self._with_mask(labels)] if self.one_image else self._from_folder(labels, encoding)
        images = without_previews(self.images)
        if previews := sorted(set(self.images) - set(images)):
            self.note(f"{listing(previews, 3)} in {self.folder} are passed over. To use them, `include` them in a set.")
        return [self._sample(image) for image in images]

    def _sample(self, image: str, label: str | None = None, reader: Reader | None = None) -> Sample:
        ending = self.set.benchmark_ending
        name = file_name(image).removesuffix(ending) if ending else self.set.name_prefix + image
        return Sample(name, self.set.folder if self.one_image else f"{self.folder}/{image}", self.set, label, reader)

    def _with_mask(self, mask: Path) -> Sample:
        if mask.is_dir():
            raise UserError(
                f"`images` is one file, {self.folder}, so name its mask in {mask} as `labels`. For LabelMe or YOLO "
                f"labels, name the image's folder as `images`, and add `include: {self.folder.name}`."
            )
        if mask.suffix.lower() not in MASKS.suffixes or not mask.exists():
            raise missing_labels(self.role, mask)
        return self._sample(self.images[0], str(mask), partial(MASKS.read, mask))

    def _from_points(self, file: PointsFile, encoding: LabelEncoding) -> list[Sample]:
        folder = self.folder.parent if self.one_image else self.folder
        in_use = dict.fromkeys(self.files, False) | dict.fromkeys(self.images, True)
        samples: list[Sample] = []
        for image, own in file.points_of(folder, in_use, self.split.classes, encoding).items():
            sample = self._sample(image, str(file.path), own)
            (self.split.undecided if (own.indices == IGNORE).all() else samples).append(sample)
        return samples

    def _from_file(self, path: Path, encoding: LabelEncoding) -> list[Sample]:
        entries = FILE_PER_SET[path.suffix.lower()](path)
        names, readers = [name for name, _ in entries], dict(entries)
        file_of = files_named(names, self.files)
        absent = [name for name in names if name not in file_of and self._wanted(name)]
        if absent and not self.one_image:
            raise UserError(
                f"{path} lists {listing(absent, 3)}, which {self.folder} does not hold; it has "
                f"{listing(self.files[:2])}. Correct `images`, add the files, or name them under `exclude`."
            )
        names_of = grouped([name for name in names if name in file_of], file_of.__getitem__)
        listed = [image for image in self.images if image in names_of]
        if twice := [image for image in listed if len(names_of[image]) > 1]:
            first, second, *_ = names_of[twice[0]]
            fix = "Export one annotator's or one task's labels for each image, or name the images under `exclude`."
            if first != second:
                fix = f"If {first} and {second} are two images, give `images` the folder that they start from. {fix}"
            raise UserError(f"{path} lists {listing(twice, 3)} more than once. {fix}")
        if len(listed) < len(self.images) and self.role != "labelled":
            self.note(f"Only the {len(listed):,} images that {path} lists are used, of {len(self.images):,}.")
        empty = [image for image in listed if not readers[names_of[image][0]]]
        if not self._keeps_empty(empty, len(empty), len(listed), f"no shape in {path}", encoding):
            listed = sorted(set(listed) - set(empty))
        if not listed:
            raise UserError(f"{path} labels none of the images chosen from {self.folder}. Check both paths.")
        return [self._sample(image, str(path), readers[names_of[image][0]] or no_shapes) for image in listed]

    def _keeps_empty(self, images: list[str], shapeless: int, total: int, lack: str, encoding: LabelEncoding) -> bool:
        """Whether `images`, which may be all background or not yet annotated, count as labelled."""
        if not images:
            return False
        fact = f"Of {total:,} images, {_have(images, 'image', self.folder)} {lack}"
        if encoding.empty is None and shapeless > total / 2:
            raise UserError(
                f"{fact}. If nothing of any class is in them, add `empty: background` to that set. If nobody has "
                "annotated them yet, add `empty: unlabelled`."
            )
        self.note(f"{fact}. Such images count as {encoding.empty or 'background'}, which `empty` can change.")
        return encoding.empty != "unlabelled"

    def _from_folder(self, folder: Path, encoding: LabelEncoding) -> list[Sample]:
        label_format, files, labels_of = self._paired_files(folder)
        self._check_one_to_one(labels_of, folder)
        samples = []
        for image, (label, *_) in labels_of.items():
            samples.append(self._sample(image, f"{folder}/{label}", partial(label_format.read, folder / label)))
        image, label = file_name(samples[0].image), file_name(samples[0].label or "")
        example = f"{image} pairs with {label}"
        if stem_key(image) != stem_key(label) and not self.set.benchmark_ending:
            self.note(f"The images in {self.folder} get their labels by the rule that {example}.")

        used = set(chain(*labels_of.values()))
        spare = [label for label in files if label not in used]
        if spare and not (self.set.include.given or self.set.exclude.given):
            self.fault(
                f"{_have(spare, 'label', folder)} no image in {self.folder}, where {example}. Add "
                "the images, or name the labels under `exclude`."
            )
        lacking = [image for image in self.images if image not in labels_of]
        without_file = label_format.without_file
        if lacking and without_file == "empty":  # the image stands in for the file that it does not need
            blank = sum((folder / label).is_file() and not (folder / label).stat().st_size for label in used)
            if self._keeps_empty(lacking, len(lacking) + blank, len(self.images), f"no file in {folder}", encoding):
                samples += [self._sample(image, f"{self.folder}/{image}", no_shapes) for image in lacking]
        elif self.role != "labelled" and without_file == "left out" and lacking:
            self.note(f"{_have(lacking, 'image', self.folder)} no label file: left out.")
        elif self.role != "labelled" and (lacking := without_previews(lacking, list(labels_of))):
            self.fault(
                f"{_have(lacking, 'image', self.folder)} no mask in {folder}, where {example}. "
                f"Add the masks, or {'remove the images' if self.set.benchmark_ending else 'use `exclude`'}."
            )
        if label_format is MASKS and encoding.undrawn is not None:
            self.note(f"`undrawn` does nothing for the masks in {folder}. To ignore a value, name it under `ignore`.")
        return samples

    def _paired_files(self, folder: Path) -> tuple[Format, list[str], dict[str, list[str]]]:
        """The first format that has labels for the images, its files, and each image's labels."""
        files_of = {kind: files for kind in FILE_PER_IMAGE if (files := self._label_files(folder, kind))}
        if not files_of:
            raise missing_labels(self.role, folder)
        if MASKS in files_of and len(files_of) > 1 and evenness_of(folder, files_of[MASKS]) < MASK_EVENNESS:
            files_of[MASKS] = files_of.pop(MASKS)  # last: LabelMe and YOLO files often lie beside copies of the images
        for label_format, files in files_of.items():
            # The images that are not chosen keep their labels: `day_1` does not take `night_1_mask`.
            pairs = pair(self.files, files) or pair(self.images, files)
            if labels_of := {image: pairs[image] for image in self.images if image in pairs}:
                return label_format, files, labels_of
        raise self._no_pairs(folder, next(iter(files_of.values())))

    def _label_files(self, folder: Path, label_format: Format) -> list[str]:
        if label_format is MASKS and folder.resolve() == self.folder.resolve():
            files = sorted(self.masks)
        else:
            files = fnmatch.filter(files_but(folder, label_format.suffixes, [self.folder]), self.set.label_pattern)
        files = [name for name in files if not _NOT_LABELS.fullmatch(file_name(name))]
        return [name for name in _without_extras(folder, files) if not self.set.exclude.matches(name)]

    def _no_pairs(self, folder: Path, files: list[str]) -> UserError:
        fix = (
            "Their stems must be equal but for a prefix or suffix that all images, or all labels, have, and their "
            'sub-folders must correspond. Leave out other files or a second kind of label, as with `exclude: "*_b.*"`.'
        )
        if len(files) <= 6 and files[0].lower().endswith(".json"):
            fix = f"If that is a COCO file, name the file itself as `labels`: {folder / files[0]}"
        elif {"_0000", "_0001"} <= {without_suffix(image)[-5:] for image in self.images}:
            fix = (
                "Names that end in _0000, _0001 and so on are the channels of one image, as in nnU-Net. Choose one in "
                'every set, as with `include: "*_0000.*"`, or save each image as one TIFF with a band for each channel.'
            )
        return UserError(
            f"No image in {self.folder} ({listing(self.images, 2)}) pairs with a label in {folder} "
            f"({listing(files, 2)}). {fix}"
        )

    def _check_one_to_one(self, labels_of: dict[str, list[str]], folder: Path) -> None:
        if several := [image for image, labels in labels_of.items() if len(labels) > 1]:
            self.fault(
                f"{_have(several, 'image', self.folder)} several labels in {folder}, such as "
                f"{listing(labels_of[several[0]], 3)}. `exclude` all but one. If each is one class, merge them into "
                "one mask for each image, with a value for each class."
            )
        images_of = grouped(labels_of, lambda image: labels_of[image][0])
        if shared := [label for label, images in images_of.items() if len(images) > 1]:
            self.fault(
                f"{_have(shared, 'label', folder)} several images in {self.folder}, such as "
                f"{listing(images_of[shared[0]], 3)}. Choose one with `include` or `exclude`, or rename them."
            )


def _without_extras(folder: Path, files: list[str]) -> list[str]:
    """Less the overlays and confidence maps that prediction writes beside its masks."""
    endings = ("_overlay", "_confidence")
    return [name for name in files if not (without_suffix(name).endswith(endings) and is_result(folder / name))]


def _have(names: Sequence[str], noun: str, folder: Path) -> str:
    """The start of a sentence about some files."""
    if len(names) == 1:
        return f"{names[0]} in {folder} has"
    return f"{len(names):,} {noun}s in {folder} ({listing(names, 3)}) have"
