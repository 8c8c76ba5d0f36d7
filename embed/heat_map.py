"""The class-by-class matrix as a picture."""

import math
import warnings
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure

from copt_uda.cli import notice, printable
from copt_uda.embeddings import Embeddings
from copt_uda.io.files import atomic_path

from .summary import correlation

MAX_LABELS = 150


def _short(text: str, most: int) -> str:
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def draw_heat_map(artifact: Embeddings) -> Figure:
    ticks = range(0, len(artifact.classes), math.ceil(len(artifact.classes) / MAX_LABELS))
    labels = [_short(artifact.classes[index], 30) for index in ticks]
    side = max(6.5, 3.5 + 0.18 * len(labels))
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    # The diagonal is always 1, and would squeeze the other values into a few shades.
    matrix = correlation(artifact).fill_diagonal_(math.nan).numpy()
    image = axes.imshow(matrix, cmap=colormaps["viridis"].with_extremes(bad="0.9"), interpolation="nearest")
    axes.set_xticks(ticks, labels, rotation=90, parse_math=False)
    axes.set_yticks(ticks, labels, parse_math=False)
    title = [artifact.model, artifact.template, ", ".join(artifact.domains)]
    axes.set_title("\n".join(_short(line, 60) for line in title if line), fontsize=10, parse_math=False)
    figure.colorbar(image, shrink=0.8, label="correlation of class embeddings")
    return figure


def save_heat_map(artifact: Embeddings, path: Path) -> None:
    with atomic_path(path, overwrite=False) as scratch, warnings.catch_warnings(record=True) as caught:
        draw_heat_map(artifact).savefig(scratch, format="png", dpi=120)
    if any("missing from font" in str(warning.message) for warning in caught):
        notice("The font lacks some of the labels' characters. Set font.family in a matplotlibrc file.")
