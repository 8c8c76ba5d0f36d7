"""The short texts that prompts are made of, and the small text files that hold them."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import UserError
from ..io.csv_file import tidy
from ..io.files import read_text

MAX_FILE_BYTES = 1_000_000
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def checked_phrase(text: str, what: str, max_length: int) -> str:
    """`text`, tidied. `what` starts the message if it is empty, too long or not printable."""
    phrase = tidy(text)
    if not phrase:
        raise UserError(f"{what} is empty. Fill it in or remove it.")
    if len(phrase) > max_length:
        raise UserError(f"{what} is too long: {len(phrase):,} characters, and the limit is {max_length:,}.")
    if match := CONTROL.search(phrase):
        raise UserError(f"{what} holds the control character {match[0]!r}: {phrase[:60]!r}. Remove it.")
    return phrase


def distinct(phrases: Iterable[str]) -> list[str]:
    """The phrases without repeats in any letter case, each as first spelled."""
    first_spellings: dict[str, str] = {}
    for phrase in phrases:
        first_spellings.setdefault(phrase.casefold(), phrase)
    return list(first_spellings.values())


def read_small_file(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than the limit for a text file, {MAX_FILE_BYTES:,} bytes.")
    return read_text(path)
