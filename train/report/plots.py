"""What the pictures share. Users' names are drawn as they are, never read as mathematics."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from copt_uda.classes import ClassSet
from copt_uda.io.files import atomic_path
from copt_uda.io.results import MARK

MOST_NAMES = 60
"""With more classes than this, axes and legends go unlabelled."""

_STYLE = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), dpi=100, layout="constrained")


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Comment": MARK})  # so that it is never taken for a photo
    return buffer.getvalue()


def save_png(figure: Figure, path: Path) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(png(figure))


def hex_colours(classes: ClassSet) -> list[str]:
    return [f"#{bytes(colour).hex()}" for colour in classes.colours]


def short(names: Sequence[str]) -> list[str]:
    """Names that fit beside an axis, without the undecodable bytes that a file name may have."""
    return [(name if len(name) <= 28 else f"{name[:27]}…").encode(errors="replace").decode() for name in names]


def class_legend(figure: Figure, classes: ClassSet) -> None:
    if len(classes) <= MOST_NAMES:
        handles = [Patch(color=colour) for colour in hex_colours(classes)]
        columns = (len(classes) + 19) // 20
        figure.legend(handles, short(classes.names), loc="outside right center", frameon=False, ncols=columns)
