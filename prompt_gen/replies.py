"""Finding the attributes in a chat model's reply, whether it is JSON or a written list."""

import json
import re
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from copt_uda.errors import UserError
from copt_uda.io.csv_file import tidy
from copt_uda.text.attributes import MAX_ATTRIBUTES
from copt_uda.text.phrases import CONTROL, distinct

MAX_REPLY_LENGTH = 50_000
MAX_WORDS = 12
MAX_PHRASE_LENGTH = 120

_REASONING = r"(?:think|thinking|thought|reasoning)"
_REASONING_START = re.compile(rf"[<\[]{_REASONING}[>\]]", re.IGNORECASE)
_REASONING_END = re.compile(rf"[<\[]/{_REASONING}[>\]]|<\|channel\|>final<\|message\|>", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\bI(?: ?can['’]?t| cannot| won['’]t| will not|(?:['’]m| am) (?:unable|not able) to)"
    r" (?:help|assist|comply|provide|answer|fulfil|do th)"
)
_MARKERS = {
    "number": re.compile(r"(?:#+ )?(?P<bold>\*\*|__)?\(?\d{1,3}(?:[.):](?!\d)|、)\s*(?P<text>.+)"),
    "bullet": re.compile(r"(?P<bold>)(?:[-*+–]\s+|[•·●▪]\s*)(?P<text>.+)"),
    "heading": re.compile(r"(?P<bold>)(?:#+ |(?=\*\*|__))(?P<text>.+)"),
}
_BOLD_HEADING = re.compile(r"(\*\*|__)(.+?)(?:[:.]\1|\1(?=\s*(?:[:.(A-Z–—-]|$)))")
_EXPLANATION = re.compile(r":(?:\s|$)|：|\s[-–]+\s|—|(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)\.\s")


class _ListItem(NamedTuple):
    kind: str
    indent: int
    text: str


def find_attributes(reply: str) -> list[str]:
    """The reply's short phrases, without repeats; none if it holds no list of them."""
    answer = _REASONING_START.split(_REASONING_END.split(reply)[-1])[0].strip("\r\n")
    if len(answer) > MAX_REPLY_LENGTH:
        raise UserError(f"the reply is longer than the limit, {MAX_REPLY_LENGTH:,} characters. Try another --model.")
    if _REFUSAL.search(answer.lstrip().partition("\n")[0]):
        return []
    phrases = _phrases(_json_list(answer) or _written_list(answer))
    if len(phrases) > MAX_ATTRIBUTES:
        raise UserError(f"the reply lists more than the limit of {MAX_ATTRIBUTES} attributes. Try another --model.")
    return phrases


def _json_list(answer: str) -> list[str]:
    """The first list of texts in JSON, which may stand between remarks or in a code fence."""
    for start in islice(re.finditer(r"\{|^[ \t]*\[", answer, re.MULTILINE), 20):
        try:
            value = json.JSONDecoder().raw_decode(answer, start.end() - 1)[0]
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict):
            lists = {key.lower(): entry for key, entry in value.items() if isinstance(entry, list)}
            value = lists.get("attributes", chain(*lists.values()))
        if texts := [text for text in map(_json_text, value) if text.strip(". ")]:
            return texts
    return []


def _json_text(item: object) -> str:
    if isinstance(item, dict):
        candidates = [*map(item.get, ("attribute", "phrase", "name", "title")), *item.values()]
        item = next((value for value in candidates if isinstance(value, str)), "")
    return item if isinstance(item, str) else ""


def _written_list(answer: str) -> list[str]:
    """The items of the outermost list, without sub-points, titles or remarks."""
    lines = [line.expandtabs(4) for line in answer.splitlines() if line.strip(" \t-*_=`")]
    items = [item for item in map(_list_item, lines) if item]
    headings = [item.text for item in items if item.kind == "heading"]
    listed = [item for item in items if item.kind != "heading"]
    margin = min((item.indent for item in listed), default=0)
    outer = [item for item in listed if item.indent <= margin + 1]  # " 9." lines up with "10."
    numbered = [item.text for item in outer if item.kind == "number"]
    bulleted = [item.text for item in outer if item.kind == "bullet"]
    if len(numbered) > 1:
        return numbered
    # Headings either group the attributes, or are the attributes, with sentences below them.
    sentences = [text for text in bulleted if text.endswith(".") and not _EXPLANATION.search(_without_markup(text))]
    if len(headings) > 1 and 2 * len(sentences) >= len(bulleted):
        return headings
    if len(bulleted) > 1:
        return bulleted
    bare = [line.strip() for line in lines if not line.rstrip().endswith(":") and "```" not in line]
    return bare if len(bare) > 2 and not any(re.search(r"[.!?。,{}|]$", line) for line in bare) else []


def _list_item(line: str) -> _ListItem | None:
    for kind, marker in _MARKERS.items():
        if match := marker.fullmatch(line.strip()):
            # The bold of "**1. Haze**" opens before the number, and that of "**1.** Haze" also closes there.
            bold, text = match["bold"] or "", match["text"]
            text = text.removeprefix(bold) if text.startswith(bold) else bold + text
            return _ListItem(kind, len(line) - len(line.lstrip()), text)
    return None


def _phrases(items: Sequence[str]) -> list[str]:
    """The short phrases among `items`; none if most items are something else, such as sentences."""
    phrases = [phrase for phrase in map(_phrase, items) if _is_short(phrase)]
    return distinct(phrases) if 2 * len(phrases) > len(items) else []


def _without_markup(text: str) -> str:
    return re.sub(r"\*+|`+|(?<!\w)_+|_+(?!\w)", "", text)


def _phrase(item: str) -> str:
    """An item's heading, without its explanation, its markup or its title case."""
    text = tidy(item[:1000])
    if heading := _BOLD_HEADING.match(text):
        text = heading[2]
    text = _EXPLANATION.split(_without_markup(text))[0].rstrip(" .,;:!。")
    text = re.sub(r'^["“]([^"“”]*)["”]$', r"\1", re.sub(r" \([^()]*\)$", "", text))
    return re.sub(r"\b[A-Z][a-z]+\b|^A(?= )", lambda word: word[0].lower(), tidy(text).rstrip(" .,;:"))


def _is_short(phrase: str) -> bool:
    short = len(phrase) <= MAX_PHRASE_LENGTH and len(phrase.split()) <= MAX_WORDS
    return short and any(map(str.isalpha, phrase)) and not (CONTROL.search(phrase) or _REFUSAL.search(phrase))
