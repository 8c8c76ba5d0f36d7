"""Which files of a set's folder are its images, and which are masks that lie among them."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from copt_uda.errors import UserError
from copt_uda.io.files import read_text
from copt_uda.io.folders import file_name, find_files, without_suffix
from copt_uda.io.images import RARE_SUFFIXES, read_raster

from ..labels.masks import MASK_EVENNESS, evenness
from .pairing import MASK_WORDS, grouped, name_key, stem_key, word_edges

_MASK_WORD = re.compile(rf"(?<![a-z])(?:{MASK_WORDS})(?![a-z])")
_MOST_KINDS = 6


def located(base: Path, typed: str) -> Path:
    return base / Path(typed.replace("\\", "/")).expanduser()


def files_but(folder: Path, suffixes: tuple[str, ...], others: Sequence[Path]) -> list[str]:
    """The files below `folder`, less those in any of the `others` that lie inside it."""
    real, paths = folder.resolve(), [path.resolve() for path in others]
    inner = tuple(f"{path.relative_to(real).as_posix()}/" for path in paths if real in path.parents)
    return [name for name in find_files(folder, suffixes) if not name.startswith(inner)]


def without_previews(files: Sequence[str], beside: Sequence[str] = ()) -> list[str]:
    """A GIF, PPM or PGM gives way to files of other types, whether among `files` or `beside` them."""
    usual = [name for name in files if not name.lower().endswith(RARE_SUFFIXES)]
    return usual if usual or not all(name.lower().endswith(RARE_SUFFIXES) for name in beside) else list(files)


class NameFilter:
    """An `include` or `exclude`: names, stems, paths, patterns of them, and text files below `base` that list them."""

    def __init__(self, typed: Sequence[str] = (), base: Path = Path()):
        entries = []
        for entry in typed:
            listed = entry.lower().endswith(".txt") and located(base, entry).is_file()
            entries += read_text(located(base, entry)).splitlines() if listed else [entry]
        self.given = bool(typed)
        self.entries = {name_key(e.strip()).removeprefix("./").rstrip("/"): e.strip() for e in entries if e.strip()}
        self.unmatched = {key for key in self.entries if not re.search(r"[*?\[]", key)}
        wild = self.entries.keys() - self.unmatched
        self.on_names = re.compile("|".join(fnmatch.translate(key) for key in wild if "/" not in key) or "(?!)")
        self.on_paths = re.compile("|".join(fnmatch.translate(key) for key in wild if "/" in key) or "(?!)")

    def matches(self, relative: str) -> bool:
        if not self.given:
            return False
        path = name_key(relative)
        name, folders = file_name(path), [path[: slash.start()] for slash in re.finditer("/", path)]
        named = self.entries.keys() & {path, name, without_suffix(path), without_suffix(name), *folders}
        self.unmatched -= named
        return bool(named or self.on_names.match(name) or any(map(self.on_paths.match, [path, *folders])))


def evenness_of(folder: Path, files: Sequence[str]) -> float:
    """The mean over up to three of the files."""
    try:
        return mean(evenness(read_raster(folder / name).samples) for name in files[:: len(files) // 3 + 1])
    except UserError:  # the survey reports it
        return 0


def masks_among(folder: Path, files: Sequence[str], include: NameFilter, expected: bool) -> set[str]:
    """The files whose names and pixels are a mask's. Where masks are `expected`, the first kind need not be as even."""
    words = {name: len(_MASK_WORD.findall(stem_key(name))) for name in files}
    fewest = min(words.values(), default=0)  # the images' names may have such a word too
    plain = [name for name in files if words[name] == fewest]
    masks = set(files) - set(plain)
    if masks and not expected and evenness_of(folder, sorted(masks)) <= max(MASK_EVENNESS, evenness_of(folder, plain)):
        masks = set()
    kinds = _named_after_others([name for name in files if name not in masks])
    for kind in sorted(kinds, key=lambda kind: include.matches(min(kind))):  # what is included is likelier an image
        ours, theirs = evenness_of(folder, list(kind)), evenness_of(folder, list(kind.values()))
        if ours > max(MASK_EVENNESS, theirs) or (expected and not masks and ours >= theirs):
            masks.update(kind)
    return masks


def _named_after_others(files: Sequence[str]) -> list[dict[str, str]]:
    """Files of one type that add the same letters, or nothing, to another's stem; each with that other file."""
    by_stem = grouped(files, stem_key)
    kinds: dict[tuple[str, str], dict[str, str]] = {}
    for name in files:
        folder, slash, stem = stem_key(name).rpartition("/")
        for edge in word_edges(stem)[1:]:
            for shorter, addition in ((stem[:edge], f"*{stem[edge:]}"), (stem[edge:], f"{stem[:edge]}*")):
                others = [other for other in by_stem.get(folder + slash + shorter, []) if other != name]
                if others and (addition == "*" or any(map(str.isalpha, addition))):
                    kinds.setdefault((addition, Path(name).suffix.lower()), {})[name] = others[0]
    return sorted(kinds.values(), key=len, reverse=True)[:_MOST_KINDS]
