"""Which label belongs to which image, by their names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, takewhile
from typing import NamedTuple
from urllib.parse import unquote

from copt_uda.io.folders import file_name, without_suffix

MASK_WORDS = r"masks?|labels?|annot\w*|anns?|gt|seg|segmentation\w*|manual|lab"
_KIND_FOLDER = re.compile(rf"(?<![^/])(?:images?|imgs?|photos?|rgb|{MASK_WORDS})/")
_WORD = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)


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
    """What the stems on one side have before and after their core, the part that they share with the other side."""

    prefix: str = ""
    suffix: str = ""

    def cores(self, paths: Iterable[str]) -> dict[str, str]:
        """For each path that fits, its folder and core."""
        cores = {}
        for path in paths:
            folder, slash, name = stem_key(path).rpartition("/")
            if name.startswith(self.prefix) and name[len(self.prefix) :].endswith(self.suffix):
                cores[path] = folder + slash + name[len(self.prefix) : len(name) - len(self.suffix)]
        return cores

    def __str__(self) -> str:
        return f"{self.prefix}*{self.suffix}"


Rule = tuple[Pattern, Pattern]
"""The images' pattern and the labels'."""
EQUAL_STEMS = Pattern(), Pattern()


class Pairing(NamedTuple):
    labels: dict[str, list[str]]
    """For each image that has any. More than one is a fault."""
    rule: Rule
    rival: Pattern | None
    """Other labels that pair just as well."""


def pair(images: Sequence[str], labels: Sequence[str], left_out: Sequence[str] = ()) -> Pairing:
    """`left_out` are the folder's other images, which keep their own labels: `day_1` does not take `night_1_mask`."""
    rules = _best_rules(images, labels)
    if left_out and rules[0] != EQUAL_STEMS:
        whole = pair([*images, *left_out], labels).labels
        taken = {label for image in left_out for label in whole.get(image, [])}
        labels = [label for label in labels if label not in taken]
        rules = _best_rules(images, labels)
    keys: list[Callable[[str], str]] = [str, lambda core: _KIND_FOLDER.sub("", core)]
    keys += [] if _mirrored([*images, *left_out], labels) else [file_name]
    best, *others = (_match(ours.cores(images), theirs.cores(labels), keys) for ours, theirs in rules)
    rivals = [rule[1] for rule, pairs in zip(rules[1:], others, strict=True) if pairs and pairs != best]
    return Pairing(best, rules[0], rivals[0] if rivals else None)


def _best_rules(images: Sequence[str], labels: Sequence[str]) -> list[Rule]:
    """Those that pair the most stems; of those, the ones that cut least from the images' stems."""
    ours, theirs = ({file_name(stem_key(path)) for path in paths} for paths in (images, labels))
    if ours <= theirs or theirs <= ours:
        return [EQUAL_STEMS]
    words = [_WORD.findall(stem) for stem in ours]
    start, end = "".join(_shared_start(words)), "".join(_shared_start([each[::-1] for each in words])[::-1])
    patterns_of: dict[str, list[Pattern]] = {}
    for pattern in [Pattern(start[:first], end[last:]) for first in word_edges(start) for last in word_edges(end)]:
        for stem in ours:
            core = stem[len(pattern.prefix) : len(stem) - len(pattern.suffix)]
            if core.strip("_-. "):
                patterns_of.setdefault(core, []).append(pattern)
    votes = Counter({EQUAL_STEMS: 0})
    for stem in theirs:
        for first, last in combinations(word_edges(stem), 2):
            for pattern in patterns_of.get(stem[first:last], ()):
                votes[pattern, Pattern(stem[:first], stem[last:])] += 1
    merits = {
        rule: (count, -len(str(rule[0])), rule[1] == Pattern()) for rule, count in votes.items() if _agree(*rule, count)
    }
    highest = max(merits.values())
    return sorted(rule for rule, merit in merits.items() if merit == highest)[:2]


def _shared_start(names: Sequence[Sequence[str]]) -> list[str]:
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))]


def _agree(ours: Pattern, theirs: Pattern, pairs: int) -> bool:
    """`cam1_*` and `cam2_*` name different things. And one pair cannot show that any number is constant."""
    numbered = r"([^\W\d_]+)[_-]?(\d+)" if pairs > 1 else r"()(\d+)"
    in_ours, in_theirs = (dict(re.findall(numbered, str(pattern))) for pattern in (ours, theirs))
    return all(in_theirs.get(word, number) == number for word, number in in_ours.items())


def _match(images: dict[str, str], labels: dict[str, str], keys: list[Callable[[str], str]]) -> dict[str, list[str]]:
    """Pair the paths whose cores have the same first key; then, of those that remain, the same second; and so on."""
    pairs: dict[str, list[str]] = {}
    for key in keys:
        used = {label for paired in pairs.values() for label in paired}
        free = {label: key(core) for label, core in labels.items() if label not in used}
        by_key = grouped(free, free.__getitem__)
        for image, core in images.items():
            if image not in pairs and key(core) in by_key:
                pairs[image] = by_key[key(core)]
    return pairs


def _mirrored(images: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether both sides have a sub-folder of one name, numbers aside. Then a file's folder is part of its name."""

    def folders(paths: Sequence[str]) -> set[str]:
        distinct = {name_key(path).rpartition("/")[0] + "/" for path in paths} - {"/"}
        return {re.sub(r"\d+", "0", _KIND_FOLDER.sub("", folder)) for folder in distinct} - {""}

    return not folders(images).isdisjoint(end for folder in folders(labels) for end in _ends(folder))


def _ends(path: str) -> list[str]:
    """The path, and what follows each of its slashes."""
    return [path, *(path[slash.end() :] for slash in list(re.finditer("/", path))[-32:])]


def files_named(names: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """The one of `files` that each name in an annotation file means. Names are only compared, and never opened."""
    by_path = {name_key(file): file for file in files}
    by_name = {} if _mirrored(files, names) else grouped(by_path, file_name)
    uses = Counter(file_name(name_key(name)) for name in set(names))
    meant = {}
    for name in names:
        spellings = [name_key(name), name_key(unquote(name))]
        paths = [end for spelling in spellings for end in _ends(spelling) if end in by_path]
        for alone in map(file_name, spellings):
            paths += by_name[alone] if len(by_name.get(alone, ())) == 1 and uses[alone] <= 1 else []
        if paths:
            meant[name] = by_path[paths[0]]
    return meant
