"""Folders of images and masks that pair by stem: a user's own data, CamVid and the demo."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from copt_uda.classes import IGNORE, ClassSet
from copt_uda.data_file import DataFile, Folders
from copt_uda.io.folders import file_name, find_images, without_suffix

from .labels import Coding
from .split import Sample, Split

_MASK_FOLDER = re.compile(r"(?:^|/|_)(?:masks?|labels?|annot\w*|anns?|gt|seg)/", re.IGNORECASE)


def coding_of(description: DataFile, path: Path) -> Coding:
    rows = description.class_set().rows(list(description.classes.values()))
    named = dict(zip(description.classes, rows, strict=True)) | dict.fromkeys(description.ignore, IGNORE)
    table = {int(label[1:], 16) if isinstance(label, str) else label: row or 0 for label, row in named.items()}
    if description.coloured:
        return Coding(table, f"Add it to classes or ignore in {path}.", "colours")
    return Coding(table, f'Name it under classes or ignore in {path} (colours as "#rrggbb").')


def paired_split(name: str, base: Path, folders: Folders, classes: ClassSet, coding: Coding | None) -> Split:
    """The images of `folders`, with their masks if there is a `coding` to read them by."""
    image_folder = _folder(base, folders.images)
    label_folder = _folder(base, folders.labels) if folders.labels else None
    split = Split(name, image_folder, classes, exact_labels=True)
    images = _chosen(image_folder, folders, but=label_folder)
    if coding is None or label_folder is None:
        split.samples = [Sample(relative, f"{image_folder}/{relative}") for relative in images]
        if mask := _mask_among(images):
            split.problems.append(
                f"{image_folder / mask} looks like the mask of another image in {image_folder}, and would be trained "
                "on as an image. Name the sub-folder that holds only images."
            )
        return split

    image_of = _by_stem(images, image_folder, split.problems)
    if image_of and not label_folder.is_dir():
        split.problems.append(f"There is no folder {label_folder} for the labels of {name}.")
        return split
    label_of = _by_stem(_chosen(label_folder, folders, but=image_folder, by_stem=True), label_folder, split.problems)
    # Where the two trees are laid out differently, a stem that is unique in each is enough.
    uses = Counter(map(file_name, [*image_of, *label_of]))
    elsewhere = {file_name(stem): stem for stem in label_of if uses[file_name(stem)] == 2}
    for stem, relative in image_of.items():
        label = label_of.pop(stem if stem in label_of else elsewhere.get(file_name(stem), ""), None)
        if label is None:
            split.problems.append(
                f"{image_folder / relative} has no mask with its stem in {label_folder}. Add one, or remove the image."
            )
        else:
            split.samples.append(Sample(relative, f"{image_folder}/{relative}", f"{label_folder}/{label}", coding))
    for label in label_of.values() if image_of else ():
        split.problems.append(
            f"{label_folder / label} has no image with its stem in {image_folder}. Add one, or remove the mask."
        )
    return split


def _mask_among(images: list[str]) -> str | None:
    """A file in a sub-folder named like one of masks, whose stem also occurs outside such folders."""
    suspects = {relative for relative in images if _MASK_FOLDER.search(relative)}
    stems = {without_suffix(file_name(relative)) for relative in images if relative not in suspects}
    return min((relative for relative in suspects if without_suffix(file_name(relative)) in stems), default=None)


def _folder(base: Path, typed: str) -> Path:
    return base / Path(typed.replace("\\", "/")).expanduser()


def _chosen(folder: Path, folders: Folders, but: Path | None, by_stem: bool = False) -> list[str]:
    """The files that pass `include` and `exclude`, less those of the folder `but`, if that lies inside."""

    def matches(relative: str, patterns: list[str]) -> bool:
        name = file_name(relative).lower()
        patterns = [pattern.lower() for pattern in patterns]
        return any(fnmatchcase(name, f"{without_suffix(p)}.*" if by_stem and "." in p else p) for p in patterns)

    inner = f"{but.relative_to(folder).as_posix()}/" if but and folder in but.parents else "/"
    return [
        relative
        for relative in find_images(folder)
        if not relative.startswith(inner)
        and (not folders.include or matches(relative, folders.include))
        and not matches(relative, folders.exclude)
    ]


def _by_stem(files: list[str], folder: Path, problems: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for relative in files:
        first = found.setdefault(without_suffix(relative).casefold(), relative)
        if first != relative:
            problems.append(f"{folder / first} and {folder / relative} have one stem. Rename or remove one.")
    return found
