"""Asking a person for the class at a few points: drawing the points, and the page on which they are answered."""

from itertools import count
from pathlib import Path

POINTS_NAME, PAGE_NAME = "points.csv", "index.html"
DEFAULT_FOLDER = Path("ask")
MAX_POINTS = 1000


def is_taken(folder: Path) -> bool:
    """Answers may lie in the file or, until they are saved, with the page in a browser."""
    return (folder / POINTS_NAME).exists() or (folder / PAGE_NAME).exists()


def new_round() -> list[str]:
    """The options that give copt-ask a free folder and, if that is not its first, other points."""
    number = next(n for n in count(1) if not is_taken(Path(f"{DEFAULT_FOLDER}-{n}") if n > 1 else DEFAULT_FOLDER))
    return ["--out", f"{DEFAULT_FOLDER}-{number}", "--seed", str(number)] if number > 1 else []
