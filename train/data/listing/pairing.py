"""Which label file belongs to which image, by their names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from copt_uda.io.folders import file_name, without_suffix

_WORD = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
MASK_WORDS = r"masks?|labels?|annot\w*|anns?|gt|seg|segmentation\w*|manual|lab"
_KIND_FOLDER = re.compile(rf"(?<![^/])(?:images?|imgs?|photos?|rgb|{MASK_WORDS})/")
_EXAMPLES = 12
_LONGEST_AFFIX = 12


def name_key(name: str) -> str:
    """What the spellings of one file name share, whatever their case and Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def stem_key(relative: str) -> str:
    return name_key(without_suffix(relative))


class Affixes(NamedTuple):
    """What the stems on one side have before and after the part that they share with the other."""

    prefix: str = ""
    suffix: str = ""

    def core(self, stem: str) -> str | None:
        folder, slash, name = stem.rpartition("/")
        if len(name) > len(self.prefix + self.suffix) and name.startswith(self.prefix) and name.endswith(self.suffix):
            return folder + slash + name[len(self.prefix) : len(name) - len(self.suffix)]
        return None

    def __str__(self) -> str:
        return f"{self.prefix}*{self.suffix}"


class Pairing(NamedTuple):
    labels: dict[str, str]
    """The label's stem for each image's."""
    image_rule: Affixes = Affixes()
    label_rule: Affixes = Affixes()
    rival: Affixes | None = None
    """Other labels that pair just as well."""

    @property
    def by_affix(self) -> bool:
        return any(self.image_rule + self.label_rule)


def pair_stems(images: Sequence[str], labels: Sequence[str]) -> Pairing:
    """Equal stems; or those that are equal but for constant affixes, if more pair that way."""
    best = Pairing(_match(images, labels, Affixes(), Affixes()))
    if not images or len(best.labels) == min(len(images), len(labels)):
        return best
    for image_rule, label_rule in _rules(images, labels):
        found = Pairing(_match(images, labels, image_rule, label_rule), image_rule, label_rule)
        if len(found.labels) == 1 and _is_chance(image_rule, label_rule):
            continue
        if _merit(found) > _merit(best) and (best.by_affix or len(found.labels) > len(best.labels)):
            best = found
        elif best.by_affix and _merit(found) == _merit(best) and found.labels != best.labels:
            best = best._replace(rival=label_rule)
    return best


def _is_chance(image_rule: Affixes, label_rule: Affixes) -> bool:
    """One pair cannot show that numbers are constant: `frame_1` and `frame_2_mask` are two frames."""
    in_image, in_prefix, in_suffix = (re.search(r"\d", text) for text in ("".join(image_rule), *label_rule))
    return bool(any(image_rule) and (in_prefix or (in_image and in_suffix)))


def _merit(pairing: Pairing) -> tuple[int, int]:
    """More pairs, then more of the image's name in common."""
    return len(pairing.labels), -len("".join(pairing.image_rule))


def _match(images: Iterable[str], labels: Iterable[str], image_rule: Affixes, label_rule: Affixes) -> dict[str, str]:
    image_of, label_of = (
        {core: stem for stem in stems if (core := rule.core(stem))}
        for stems, rule in ((images, image_rule), (labels, label_rule))
    )
    pairs = {stem: label_of[core] for core, stem in image_of.items() if core in label_of}
    # Where the two trees are laid out differently, it is enough that a shorter path is unique in each.
    for shorten in (file_name, partial(_KIND_FOLDER.sub, "")):
        if len(pairs) < min(len(image_of), len(label_of)):
            ours, theirs = unique_by(shorten, image_of), unique_by(shorten, label_of)
            pairs = {image_of[core]: label_of[theirs[key]] for key, core in ours.items() if key in theirs} | pairs
    return pairs


def unique_by(key: Callable[[str], str], items: Iterable[str]) -> dict[str, str]:
    """Each item by its key, less those that share one."""
    keyed = [(key(item), item) for item in items]
    uses = Counter(name for name, _ in keyed)
    return {name: item for name, item in keyed if uses[name] == 1}


def _rules(images: Sequence[str], labels: Sequence[str]) -> Iterator[tuple[Affixes, Affixes]]:
    """Affixes that all images have, each with those that make some label's name one of theirs. No number is cut."""
    words = [_WORD.findall(file_name(stem)) for stem in images]
    first, last = _shared_start(words), _shared_start([each[::-1] for each in words])[::-1]
    examples = [file_name(stem) for stem in [*_spread(labels), *_likeliest(labels, words[:3])]]
    candidates = dict.fromkeys((rule, rule.core(name)) for name in examples for rule in _affixes_of(name))
    for prefix in _heads(first):
        for suffix in _tails(last):
            rule = Affixes(prefix, suffix)
            cores = {rule.core(file_name(stem)) for stem in images}
            shared = Counter(theirs for theirs, core in candidates if core and core in cores and core.strip("_-. "))
            yield from ((rule, theirs) for theirs, _ in shared.most_common(4))


def _shared_start(names: Sequence[Sequence[str]]) -> list[str]:
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))]


def _spread(items: Sequence[str]) -> list[str]:
    """A few from all over, with their neighbours, as files of different kinds alternate."""
    step = len(items) // _EXAMPLES + 1
    return list(dict.fromkeys(item for at in range(0, len(items), step) for item in items[at : at + 3]))


def _likeliest(labels: Sequence[str], images: Sequence[Sequence[str]]) -> list[str]:
    """For each image's words, the label with most of them. A spread of many labels may miss those of a few images."""
    words = {stem: set(_WORD.findall(file_name(stem))) for stem in labels}
    return [max(words, key=lambda stem: len(words[stem].intersection(own))) for own in images if words]


def _heads(words: Sequence[str]) -> list[str]:
    return ["".join(words[:count]) for count in _counts(words)]


def _tails(words: Sequence[str]) -> list[str]:
    return ["".join(words[len(words) - count :]) for count in _counts(words)]


def _counts(words: Sequence[str]) -> list[int]:
    return [count for count in range(len(words) + 1) if count <= _LONGEST_AFFIX or count >= len(words) - 1]


def _affixes_of(name: str) -> Iterator[Affixes]:
    words = _WORD.findall(name)
    return (Affixes(prefix, suffix) for prefix in _heads(words) for suffix in _tails(words))


def longer_twins(stems: Sequence[str]) -> set[str]:
    """The stems that are another's with a word before or after it, such as `x_1stHO` beside `x`."""
    known = set(stems)
    rules = {
        rule
        for stem in _spread(stems)
        for rule in _affixes_of(file_name(stem))
        if re.search(r"[^\W\d_]", "".join(rule)) and rule.core(stem) in known
    }
    return {stem for rule in rules for stem in stems if rule.core(stem) in known}
