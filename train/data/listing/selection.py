"""Which files of a set's folders are its images, and which its labels."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from copt_uda.data_file import Folders
from copt_uda.errors import UserError, listing
from copt_uda.io.files import read_text
from copt_uda.io.folders import file_name, find_files, find_images, without_suffix
from copt_uda.io.images import RARE_SUFFIXES, read_raster
from copt_uda.io.results import is_result

from ..labels.masks import MASK_EVENNESS, evenness
from .pairing import MASK_WORDS, longer_twins, name_key, pair_stems, stem_key

_MASK_NAME = re.compile(rf"(?<![a-z])(?:{MASK_WORDS})(?![a-z])")
_MASK_FOLDER = re.compile(r"(?:^|/|_)(?:masks?|labels?|annot\w*|anns?|gt|seg)/")
_BESIDE_LABELS = re.compile(
    r"(classes|class_names|labels|notes|readme.*|licen[cs]e|train|val|test)\.\w+", re.IGNORECASE
)


def located(base: Path, typed: str) -> Path:
    return base / Path(typed.replace("\\", "/")).expanduser()


def is_rare(name: str) -> bool:
    return name.lower().endswith(RARE_SUFFIXES)


class Selection:
    """One set's files. Those in `label_folders`, which are the labels of all sets, are never images."""

    def __init__(self, base: Path, folders: Folders, label_folders: Sequence[Path], may_hold_masks: bool):
        self.folder = folder = located(base, folders.images)
        self.include, self.exclude = Patterns(folders.include, base), Patterns(folders.exclude, base)
        self.notices: list[str] = []
        shared = folder.resolve() in [path.resolve() for path in label_folders]
        files = _images_but(folder, label_folders)
        results = {name for name in files if is_result(folder / name)}
        self.masks: set[str] = set()
        expected = shared and not find_files(folder, (".json", ".txt"))
        if shared or may_hold_masks:
            self.masks = masks_among(folder, [n for n in files if not (n in results and _is_extra(n))], expected)
        self.files = [name for name in files if name not in self.masks and name not in results]
        self.chosen = [name for name in self.files if self.wants(name)]

        if others := sorted(results - self.masks if shared else results | self.masks):
            self.notices.append(f"These files in {folder} are masks or predictions, not images: {listing(others, 3)}.")
        if self.files and not self.chosen:
            raise UserError(
                f"`include` and `exclude` leave none of the images in {folder}, which have names such as "
                f"{listing(self.files[:2])}. Correct them."
            )
        if expected and self.files and not self.masks and looks_like_mask(folder / self.files[0]):
            raise UserError(f"{folder} is named as `images`, but it holds a set's masks. Name the images' folder.")
        if self.chosen and (unmatched := sorted(self.include.typed[key] for key in self.include.unmatched)):
            self.notices.append(f"`include` names {listing(unmatched, 3)}, which {folder} does not hold.")

    def wants(self, name: str) -> bool:
        return (not self.include.given or self.include.match(name)) and not self.exclude.match(name)

    def label_files(self, folder: Path) -> list[str]:
        """Masks, LabelMe files or YOLO files. The last two often lie beside copies of their images."""
        masks = sorted(self.masks) if folder.resolve() == self.folder.resolve() else _images_but(folder, [self.folder])
        masks = [name for name in masks if not (_is_extra(name) and is_result(folder / name))]
        stems = {file_name(stem_key(name)) for name in [*self.files, *masks]}
        named: list[list[str]] = []
        others: list[list[str]] = []
        for suffix in (".json", ".txt"):
            files = find_files(folder, (suffix,))
            known = {name for name in files if file_name(stem_key(name)) in stems}
            files = [name for name in files if name in known or not _BESIDE_LABELS.fullmatch(file_name(name))]
            (named if known else others).append(files)
        if masks and (named or (others[0] and _is_jpeg(masks[0]))) and not looks_like_mask(folder / masks[0]):
            masks = []
        files = next(filter(None, [masks, *named, *others]), [])
        return [name for name in files if not self.exclude.match(name)]


def _images_but(folder: Path, others: Sequence[Path]) -> list[str]:
    real, paths = folder.resolve(), [path.resolve() for path in others]
    inner = tuple(f"{path.relative_to(real).as_posix()}/" for path in paths if real in path.parents)
    return [name for name in find_images(folder) if not name.startswith(inner)]


def _is_jpeg(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg"))


def _is_extra(name: str) -> bool:
    """Whether this is named like what prediction writes beside a mask."""
    return without_suffix(name).endswith(("_overlay", "_confidence"))


class Patterns:
    """Names, stems, paths below the images' folder, patterns of them, and text files that list them."""

    def __init__(self, typed: Sequence[str], base: Path):
        entries = [entry for each in typed for entry in _entries(each, base)]
        keys = {name_key(entry.replace("\\", "/")).removeprefix("./").rstrip("/"): entry for entry in entries}
        self.given, self.typed = bool(typed), keys
        self.unmatched = {key for key in keys if not re.search(r"[*?\[]", key)}
        wild = keys.keys() - self.unmatched
        self.on_names, self.on_paths = (
            re.compile("|".join(fnmatch.translate(key) for key in wild if ("/" in key) == slash) or "(?!)")
            for slash in (False, True)
        )

    def match(self, relative: str) -> bool:
        path = name_key(relative)
        name = file_name(path)
        folders = [path[: slash.start()] for slash in re.finditer("/", path)]
        found = self.typed.keys() & {path, name, without_suffix(path), without_suffix(name), *folders}
        self.unmatched -= found
        return bool(found or self.on_names.match(name) or any(map(self.on_paths.match, [path, *folders])))


def _entries(typed: str, base: Path) -> list[str]:
    if not typed.lower().endswith(".txt") or re.search(r"[*?]", typed):
        return [typed]
    path = located(base, typed)
    return [line.strip() for line in read_text(path).splitlines() if line.strip()] if path.exists() else [typed]


def looks_like_mask(path: Path, beside: Path | None = None) -> bool:
    """Whether its pixels come in even patches, and more so than those of the image `beside`."""
    try:
        own = evenness(read_raster(path).samples)
        return own > MASK_EVENNESS and (beside is None or own > evenness(read_raster(beside).samples))
    except UserError:
        return False


def masks_among(folder: Path, files: Sequence[str], expected: bool) -> set[str]:
    """The files that are masks of others in one folder. Unless masks are `expected`, their pixels must say so too."""
    masks: set[str] = set()
    for suspects in _suspects(files):
        suspects -= masks
        images = {stem_key(name): name for name in files if name not in suspects and name not in masks}
        by_stem = {stem_key(name): name for name in sorted(suspects)}
        pairs = list(pair_stems(list(images), list(by_stem)).labels.items()) if images and by_stem else []
        examples = [(by_stem[mask], images[image]) for image, mask in pairs[:: len(pairs) // 3 + 1]]
        if any(
            expected or _MASK_FOLDER.search(mask.lower()) or looks_like_mask(folder / mask, folder / image)
            for mask, image in examples
        ):
            masks |= suspects
            expected = False
    return masks


def _suspects(files: Sequence[str]) -> Iterator[set[str]]:
    """By a word such as `mask`; by a name that extends another; by being the lossless file beside a JPEG."""
    words = [_MASK_NAME.findall(stem_key(name)) for name in files]
    usual = min(map(len, words), default=0)  # the images' names may have such a word too
    yield {name for name, found in zip(files, words, strict=True) if len(found) > usual}
    twins = longer_twins([stem_key(name) for name in files])
    yield {name for name in files if stem_key(name) in twins}
    photos = {stem_key(name) for name in files if _is_jpeg(name)}
    yield {name for name in files if stem_key(name) in photos and not _is_jpeg(name)}
