"""Which files of a folder are a set's images: not its masks, and not those that `include` and `exclude` leave out."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from copt_uda.errors import UserError
from copt_uda.io.files import read_text
from copt_uda.io.folders import file_name, without_suffix
from copt_uda.io.images import read_raster

from .labels import MASK_EVENNESS, evenness
from .pairing import longer_twins, name_key, pair_stems, stem_key

_MASK_WORDS = r"masks?|labels?|annot\w*|anns?|gt|seg|segmentation\w*|manual|lab"
_MASK_NAME = re.compile(rf"(?<![a-z])(?:{_MASK_WORDS})(?![a-z])")
_MASK_FOLDER = re.compile(rf"(?:^|/|_)(?:{_MASK_WORDS})/")


class Patterns:
    """Names, stems, paths below the images' folder, patterns of them, and text files that list them."""

    def __init__(self, typed: Sequence[str], base: Path):
        entries = [entry for each in typed for entry in _entries(each, base)]
        keys = {name_key(entry.replace("\\", "/")).removeprefix("./").rstrip("/"): entry for entry in entries}
        self.typed = keys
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
    path = base / typed.replace("\\", "/")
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
    photos = {stem_key(name) for name in files if name.lower().endswith((".jpg", ".jpeg"))}
    yield {name for name in files if stem_key(name) in photos and not name.lower().endswith((".jpg", ".jpeg"))}


def predictions_among(files: Sequence[str]) -> set[str]:
    """What `copt-predict` wrote: each overlay that has its mask, with that mask and its confidence."""
    known, found = set(files), set()
    for overlay in files:
        stem = overlay.removesuffix("_overlay.jpg")
        if stem != overlay and (masks := known & {f"{stem}.png", f"{stem}.tif"}):
            found |= {overlay, *masks, *known & {f"{stem}_confidence.png", f"{stem}_confidence.tif"}}
    return found
