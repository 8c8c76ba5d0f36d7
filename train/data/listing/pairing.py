"""Which label belongs to which image, by their names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, product, takewhile
from typing import NamedTuple
from urllib.parse import unquote

from copt_uda.errors import UserError
from copt_uda.io.folders import file_name, without_suffix

MASK_WORDS = r"masks?|labels?|annot\w*|anns?|gt|seg|segmentation\w*|manual|lab"
_KIND_FOLDER = re.compile(rf"(?<![^/])(?:images?|imgs?|photos?|rgb|{MASK_WORDS})/")
_WORD = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_NUMBERED_WORD = re.compile(r"([^\W\d_]*)[_-]?(\d+)")


def name_key(name: str) -> str:
    """What the spellings of one path share, whatever their case, Unicode form and kind of slash."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")


def stem_key(path: str) -> str:
    return name_key(without_suffix(path))


def word_edges(name: str) -> list[int]:
    """Where a name may be cut: never inside a word or a number."""
    return [0, *(word.end() for word in _WORD.finditer(name))]


def grouped(items: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class Pattern(NamedTuple):
    """What all the stems on one side start and end with. The rest of a stem is its core."""

    prefix: str
    suffix: str

    def core(self, stem: str) -> str:
        return stem[len(self.prefix) : len(stem) - len(self.suffix)]

    def __str__(self) -> str:
        return f"{self.prefix}*{self.suffix}"


def pair(images: Sequence[str], labels: Sequence[str]) -> dict[str, list[str]]:
    """The labels of each image that has any: those with its core and, if sub-folders correspond, in its sub-folder."""
    image_pattern, label_pattern = _best_patterns(images, labels)
    by_folder = _share_a_folder(images, labels)

    def key(path: str, pattern: Pattern) -> str:
        return (_folder(path) if by_folder else "") + pattern.core(file_name(stem_key(path)))

    labels_of = grouped(labels, lambda label: key(label, label_pattern))
    return {image: paired for image in images if (paired := labels_of.get(key(image, image_pattern)))}


def _best_patterns(images: Sequence[str], labels: Sequence[str]) -> tuple[Pattern, Pattern]:
    """Those that pair the most stems, and of those the shortest."""
    image_stems, label_stems = ({file_name(stem_key(path)) for path in paths} for paths in (images, labels))
    whole = Pattern("", ""), Pattern("", "")
    if image_stems <= label_stems or label_stems <= image_stems:
        return whole
    merits = {whole: (0, 0)}
    for (ours, our_cores), (theirs, their_cores) in product(_cores(image_stems).items(), _cores(label_stems).items()):
        if (pairs := len(our_cores & their_cores)) and not _number_differently(ours, theirs):
            merits[ours, theirs] = pairs, -len(f"{ours}{theirs}")
    best, *others = sorted(merits, key=merits.__getitem__, reverse=True)
    if others and merits[others[0]] == merits[best]:
        raise UserError(
            f"Names such as {images[0]} and {labels[0]} pair in two ways: {best[0]} with {best[1]}, and "
            f"{others[0][0]} with {others[0][1]}. Rename the labels to their images' stems."
        )
    return best


def _cores(stems: set[str]) -> dict[Pattern, set[str]]:
    """The stems' cores, for each pattern that they all fit."""
    words = [_WORD.findall(stem) for stem in stems]
    start, end = "".join(_shared_start(words)), "".join(_shared_start([each[::-1] for each in words])[::-1])
    patterns = [Pattern(start[:first], end[last:]) for first, last in product(word_edges(start), word_edges(end))]
    return {pattern: {core for core in map(pattern.core, stems) if core.strip("_-. ")} for pattern in patterns}


def _shared_start(names: Sequence[Sequence[str]]) -> list[str]:
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))]


def _number_differently(ours: Pattern, theirs: Pattern) -> bool:
    """`cam1_*` and `cam2_*` name different things."""
    our_numbers, their_numbers = (dict(_NUMBERED_WORD.findall(str(pattern))) for pattern in (ours, theirs))
    return any(their_numbers.get(word, number) != number for word, number in our_numbers.items())


def _folder(path: str) -> str:
    """A file's sub-folder, less names such as `images` and `masks`."""
    return _KIND_FOLDER.sub("", name_key(path.removesuffix(file_name(path))))


def _share_a_folder(images: Iterable[str], labels: Iterable[str]) -> bool:
    """Whether both sides have a sub-folder of one name, numbers aside."""
    ours, theirs = ({re.sub(r"\d+", "0", _folder(path)) for path in paths if "/" in path} for paths in (images, labels))
    return any(ours & theirs)


def files_named(names: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """The one of `files` that each name in an annotation file means. Names are only compared, and never opened."""
    by_path = {name_key(file): file for file in files}
    ends = {name: [*_ends(name_key(name)), *_ends(name_key(unquote(name)))] for name in names}
    if not _share_a_folder(files, chain(*ends.values())):
        uses = Counter(file_name(name_key(name)) for name in ends)
        for name, paths in grouped(by_path, file_name).items():
            if len(paths) == 1 and uses[name] <= 1:
                by_path[name] = by_path[paths[0]]
    return {name: matches[0] for name in ends if (matches := [by_path[end] for end in ends[name] if end in by_path])}


def _ends(path: str) -> list[str]:
    """The path, and what follows each of its slashes."""
    parts = path.rsplit("/", 32)
    return ["/".join(parts[start:]) for start in range(len(parts))]
