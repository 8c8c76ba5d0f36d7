"""What `copt-data check` finds, as values, as text and as a picture."""

from pathlib import Path
from typing import Any

import numpy as np

from copt_uda.errors import UserError
from copt_uda.images import Pixels, Range, read_image
from copt_uda.masks import colourise
from copt_uda.preprocessing import fitted_size, resize_image

from ..plots import MOST_NAMES, hex_colours, new_figure, save_png, short
from .catalogue import Catalogue, Role
from .crops import resize_nearest
from .dataset import remarks, survey_role
from .survey import Survey

ROLES: tuple[Role, ...] = ("source", "target", "val")
SHEET_COLUMNS = 5


def survey_all(catalogue: Catalogue) -> dict[str, Survey]:
    """Every split, with every image decoded to its end."""
    surveys: dict[str, Survey] = {
        role: found for role in ROLES if (found := survey_role(catalogue, role, decode_images=True))
    }
    if "source" not in surveys:
        raise UserError(
            f"{catalogue.config.file} has no `source` entry. Add `source: {{images: FOLDER, labels: FOLDER}}`."
        )
    return surveys


def findings(surveys: dict[str, Survey], deep_range: Range | None) -> dict[str, Any]:
    result: dict[str, Any] = {role: {"images": 0} for role in ROLES}
    for role, found in surveys.items():
        split = found.split
        result[role] = {"images": len(split.samples), "folder": str(split.folder)}
        if split.labelled:
            result[role]["pixels"] = dict(zip(split.classes.names, found.counts.sum(0).tolist(), strict=True))
        if measured := found.deep_range():
            result[role]["range"] = deep_range or measured
    result["notices"] = [remark for role, found in surveys.items() for remark in remarks(role, found)]
    result["problems"] = list(dict.fromkeys(problem for found in surveys.values() for problem in found.problems))
    return result


def as_text(result: dict[str, Any]) -> str:
    lines = []
    for role in ROLES:
        entry = result[role]
        depth = ", deep ones scaled from {:g} to {:g}".format(*entry["range"]) if "range" in entry else ""
        lines.append(
            f"{role}: {entry['images']:,} images in {entry['folder']}{depth}" if "folder" in entry else f"{role}: none"
        )
    if labelled := {role: result[role]["pixels"] for role in ROLES if "pixels" in result[role]}:
        names = list(next(iter(labelled.values())))
        width = max(map(len, [*names, "class"]))
        totals = {role: max(sum(pixels.values()), 1) for role, pixels in labelled.items()}
        lines += ["", f"{'class':<{width}}" + "".join(f"{role:>9}" for role in labelled)]
        lines += [
            f"{name:<{width}}"
            + "".join(f"{pixels.get(name, 0) / totals[role]:9.2%}" for role, pixels in labelled.items())
            for name in names
        ]
    return "\n".join([*lines, "", *(f"Note: {remark}" for remark in result["notices"])]).rstrip()


def draw_sheet(surveys: dict[str, Survey], deep_range: Range | None, path: Path) -> None:
    """A few images from each split, with their labels below them, beside the source's class shares."""
    rows: dict[str, list[tuple[Pixels, str]]] = {}
    for role, found in surveys.items():
        split, spread = (
            found.split,
            np.linspace(0, len(found.split.samples) - 1, SHEET_COLUMNS).round().astype(int),
        )
        for sample in [split.samples[i] for i in np.unique(spread)] if split.samples else []:
            try:
                image = read_image(Path(sample.image), deep_range or found.deep_range())
                size = fitted_size(image.shape[1::-1], (320, 320))
                pictures = {role: (resize_image(image, size), short([sample.name])[0])}
                if sample.label:
                    pictures[f"{role} labels"] = (
                        colourise(resize_nearest(split.read_label(sample), size), split.classes),
                        "",
                    )
            except UserError:  # it is among the problems already
                continue
            for title, captioned in pictures.items():
                rows.setdefault(title, []).append(captioned)

    source = surveys["source"]
    classes, pixels = source.split.classes, source.counts.sum(0)
    with new_figure(15, max(1.8 * len(rows), 4)) as figure:
        left, right = figure.subfigures(1, 2, width_ratios=[3.2, 1], squeeze=False)[0]
        for line, (title, row) in enumerate(rows.items()):
            for column, (picture, name) in enumerate(row):
                axes = left.add_subplot(len(rows), SHEET_COLUMNS, line * SHEET_COLUMNS + column + 1)
                axes.imshow(picture, interpolation="nearest")
                axes.set(xticks=[], yticks=[], title=name, ylabel="" if column else title, frame_on=False)
        bars = right.subplots()
        drawn = bars.barh(range(len(classes)), 100 * pixels / max(pixels.sum(), 1), color=hex_colours(classes))
        bars.margins(x=0.2)
        bars.set(xlabel="% of the labelled source pixels", ylim=(len(classes) - 0.5, -0.5))
        left.supxlabel("Ignored pixels are black.", fontsize=9)
        if len(classes) <= MOST_NAMES:
            bars.set_yticks(range(len(classes)), short(classes.names))
            bars.bar_label(drawn, fmt="%.2f", padding=3)
        save_png(figure, path)
