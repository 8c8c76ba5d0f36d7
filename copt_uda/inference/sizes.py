"""The `--size` option of the commands that label images, and telling the user when images are shrunk a lot."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..cli import notice
from ..errors import UserError
from ..io.images import read_header
from .preprocessing import MAX_SIDE, fitted_size, parse_size

MUCH_SHRUNK = 2


def size_option(typed: str | None) -> tuple[int, int] | Literal["native"] | None:
    if typed is None:
        return None
    if typed.strip().lower() == "native":
        return "native"
    if (sides := parse_size(typed)) and min(sides) >= 1 and max(sides) <= MAX_SIDE:
        return sides
    raise UserError(f"--size is native, or a width and a height from 1 to {MAX_SIDE} such as 1024x512, not {typed!r}.")


def tell_of_shrinking(images: Iterable[Path], limit: tuple[int, int] | None, advice: str) -> None:
    shrunk = []
    for image in images if limit else ():
        with suppress(UserError):  # it is reported when its turn comes
            size = read_header(image, [1]).size
            if (factor := max(size) / max(fitted_size(size, limit))) > MUCH_SHRUNK:
                shrunk.append((factor, image, size))
    if shrunk:
        _, image, size = max(shrunk)
        before, after = ("×".join(map(str, sides)) for sides in (size, fitted_size(size, limit)))
        others = f", and {len(shrunk) - 1} more to under half their width" if len(shrunk) > 1 else ""
        notice(f"{image} is shrunk from {before} to {after} to fit the working size{others}. {advice}")
