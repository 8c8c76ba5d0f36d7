"""The error that users can cause, and helpers for wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something the user can fix. The message gives the cause and the fix."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that is spelled most like `word`."""
    return get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside a message."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
