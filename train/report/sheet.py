"""The picture that `copt-data check` draws."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from copt_uda.errors import UserError
from copt_uda.inference.masks import colourise
from copt_uda.io.images import Pixels, Range

from ..data.sampling.decoded import restore_labelled
from ..data.sampling.survey import Survey
from .plots import MOST_NAMES, hex_colours, new_figure, save_png, short

SHEET_COLUMNS = 5
_LINE = 18
"""How many of the widest letters fit above a picture."""


def _caption(path: str) -> str:
    """A file's name on up to two lines. A longer one loses its middle, as numbers are mostly at the end."""
    name = Path(path).name.encode(errors="replace").decode()
    name = name if len(name) <= 2 * _LINE else f"{name[: _LINE - 1]}…{name[-_LINE:]}"
    return f"{name[:_LINE]}\n{name[_LINE:]}".strip()


def _small(pixels: Pixels, method: Image.Resampling) -> Pixels:
    image = Image.fromarray(pixels)
    image.thumbnail((320, 320), method)
    return np.asarray(image)


def _small_labels(labels: Pixels, sparse: bool) -> Pixels:
    """Points and strokes are thickened, or they would not show."""
    small = _small(labels, Image.Resampling.NEAREST).copy()
    if not sparse:
        return small
    restore_labelled(small, labels, (small.shape[1], small.shape[0]))
    return np.asarray(Image.fromarray(small).filter(ImageFilter.MinFilter(2 * (max(small.shape) // 80) + 3)))


def draw_sheet(surveys: dict[str, Survey], ranges: dict[str, Range | None], path: Path) -> None:
    """A few images from each split, with their labels below them, beside the source's class shares."""
    rows: dict[str, list[tuple[Pixels, str]]] = {}
    for role, survey in surveys.items():
        split = survey.split
        spread = np.linspace(0, len(split.samples) - 1, SHEET_COLUMNS).round().astype(int)
        for index in np.unique(spread).tolist() if split.samples else []:
            sample = split.samples[index]
            try:
                image = split.read_picture(sample, ranges["target" if role == "labelled" else role]).pixels
                title = "labelled target" if role == "labelled" else role
                pictures = {title: (_small(image, Image.Resampling.BILINEAR), _caption(sample.image))}
                if sample.label:
                    labels = _small_labels(split.read_label(sample), survey.is_sparse(index))
                    pictures[f"{title.split()[-1]} labels"] = colourise(labels, split.classes), ""
            except UserError:  # it is among the problems already
                continue
            for title, captioned in pictures.items():
                rows.setdefault(title, []).append(captioned)

    source = surveys.get("source") or surveys["labelled"]
    classes, pixels = source.split.classes, source.counts.sum(0)
    with new_figure(15, max(1.9 * len(rows), 4, 1 + 0.16 * min(len(classes), MOST_NAMES))) as figure:
        left, right = figure.subfigures(1, 2, width_ratios=[3.2, 1], squeeze=False)[0]
        for line, (title, row) in enumerate(rows.items()):
            for column, (picture, name) in enumerate(row):
                axes = left.add_subplot(len(rows), SHEET_COLUMNS, line * SHEET_COLUMNS + column + 1)
                axes.imshow(picture, interpolation="nearest")
                axes.set(xticks=[], yticks=[], ylabel="" if column else title, frame_on=False)
                axes.set_title(name, fontsize=8)
        bars = right.subplots()
        drawn = bars.barh(range(len(classes)), 100 * pixels / max(pixels.sum(), 1), color=hex_colours(classes))
        bars.margins(x=0.2)
        bars.set(xlabel="% of source labels", ylim=(len(classes) - 0.5, -0.5))
        left.supxlabel("Ignored pixels are black.", fontsize=9)
        if len(classes) <= MOST_NAMES:
            bars.set_yticks(range(len(classes)), short(classes.names))
            bars.bar_label(drawn, fmt="%.2f", padding=3)
        save_png(figure, path)
