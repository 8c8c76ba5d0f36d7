"""The `--size` option of the commands that label images, and telling the user of images that are resized unusually."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..cli import notice
from ..errors import UserError
from ..io.images import read_header
from .preprocessing import MAX_SIDE, fitted_size, fitting_factor, parse_size

UNUSUAL_FACTOR = 2


def size_option(typed: str | None) -> tuple[int, int] | Literal["native"] | None:
    if typed is None:
        return None
    if typed.strip().lower() == "native":
        return "native"
    if (sides := parse_size(typed)) and min(sides) >= 1 and max(sides) <= MAX_SIDE:
        return sides
    raise UserError(f"--size is native, or a width and a height from 1 to {MAX_SIDE} such as 1024x512, not {typed!r}.")


def tell_of_resizing(images: Iterable[Path], limit: tuple[int, int] | None, advice: str, usual: float | None) -> None:
    """Of scenes that are resized by over twice, or under half, the `usual` factor. Without one, only of shrinking."""
    unusual = []
    for image in images if limit else ():
        with suppress(UserError):  # it is reported when its turn comes
            size = read_header(image, [1]).size
            factor = fitting_factor(size, limit)
            if (ratio := max(factor / usual, usual / factor) if usual else 1 / factor) > UNUSUAL_FACTOR:
                unusual.append((ratio, factor, image, size))
    if unusual:
        _, factor, image, size = max(unusual)
        before, after = ("×".join(map(str, sides)) for sides in (size, fitted_size(size, limit)))
        others = f", and {len(unusual) - 1} more are resized unusually" if len(unusual) > 1 else ""
        verb = "shrunk" if factor < 1 else "enlarged"
        notice(f"{image} is {verb} from {before} to {after} to fit the working size{others}. {advice}")
