"""Which files of a set's folder are its images, and which are masks that lie among them."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from copt_uda.errors import UserError
from copt_uda.io.files import read_text
from copt_uda.io.folders import file_name, find_files, without_suffix
from copt_uda.io.images import RARE_SUFFIXES, read_raster

from ..labels.masks import MASK_EVENNESS, evenness
from .pairing import MASK_WORDS, grouped, name_key, pair, stem_key, word_edges

_MASK_WORD = re.compile(rf"(?<![a-z])(?:{MASK_WORDS})(?![a-z])")
_MOST_KINDS = 4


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


def evenness_of(path: Path) -> float:
    try:
        return evenness(read_raster(path).samples)
    except UserError:  # the survey reports it
        return 0


def masks_among(folder: Path, files: Sequence[str], include: NameFilter, expected: bool) -> set[str]:
    """The files that are masks of others. Names propose them, and pixels confirm all but an `expected` first kind."""
    masks: set[str] = set()
    for kind in _proposed_kinds(folder, files, include):
        proposed = kind - masks
        images = [name for name in files if name not in masks and name not in proposed]
        pairs = list(pair(images, sorted(proposed)).labels.items()) if proposed else []
        for image, (mask, *_) in pairs[:: len(pairs) // 3 + 1]:
            if (expected and not masks) or evenness_of(folder / mask) > max(MASK_EVENNESS, evenness_of(folder / image)):
                masks |= proposed
                break
    return masks


def _proposed_kinds(folder: Path, files: Sequence[str], include: NameFilter) -> Iterator[set[str]]:
    """Files with a word such as `mask`; those that add the same text to another's stem; those with another's stem."""
    words = {name: len(_MASK_WORD.findall(stem_key(name))) for name in files}
    fewest = min(words.values(), default=0)  # the images' names may have such a word too
    yield {name for name in files if words[name] > fewest}

    by_stem = grouped(files, stem_key)
    by_addition: dict[str, set[str]] = {}
    for stem, names in by_stem.items():
        path, slash, name = stem.rpartition("/")
        for edge in word_edges(name)[1:-1]:
            for shorter, addition in ((name[:edge], f"*{name[edge:]}"), (name[edge:], f"{name[:edge]}*")):
                if path + slash + shorter in by_stem and any(map(str.isalpha, addition)):
                    by_addition.setdefault(addition, set()).update(names)
    yield from sorted(by_addition.values(), key=len, reverse=True)[:_MOST_KINDS]

    twins = [name for names in by_stem.values() if len(names) > 1 for name in names]
    lossless = [name for name in twins if not name.lower().endswith((".jpg", ".jpeg"))]
    if by_type := grouped(lossless, lambda name: Path(name).suffix.lower()).values():
        yield set(max(by_type, key=lambda names: (not include.matches(names[0]), evenness_of(folder / names[0]))))
