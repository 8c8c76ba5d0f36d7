"""Scores as a table for the terminal, and as a CSV with a row for each image."""

import csv
from pathlib import Path
from typing import Any

from copt_uda.io.files import atomic_path
from copt_uda.text.attribute_csv import as_text_cell

from .scores import MEASURES, Scores, mean_iou


def score_table(summary: dict[str, Any]) -> str:
    means = {"mIoU": summary["miou"]}
    means |= {f"mIoU, {key[4:]} classes": summary[key] for key in summary if key.startswith("miou") and key[4:]}
    means |= {f"mIoU, {name}": value for name, value in summary.get("conditions", {}).items()}
    width = max(map(len, [*summary["iou"], *means]))

    def line(name: str, *values: float | None) -> str:
        return f"  {name:<{width}}" + "".join(f"{'-' if v is None else f'{v:.1f}':>10}" for v in values)

    head, rule = (
        f"  {'class':<{width}}" + "".join(f"{title:>10}" for title in MEASURES.values()),
        "  " + "-" * (width + 40),
    )
    rows = [line(name, *(summary[key][name] for key in MEASURES)) for name in summary["iou"]]
    return "\n".join([head, rule, *rows, rule, *(line(name, value) for name, value in means.items())])


def write_per_image(scores: Scores, path: Path) -> None:
    """A row for each image. Names get an apostrophe where a spreadsheet would not leave them as text."""
    names = scores.survey.split.classes.names
    with (
        atomic_path(path, overwrite=False) as scratch,
        scratch.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["image", "miou", *(f"{key}/{name}" for key in MEASURES for name in names)])
        for image, own in scores.by_image.items():
            values = [mean_iou(own["iou"]), *(own[key][name] for key in MEASURES for name in names)]
            writer.writerow(
                [as_text_cell(image.lstrip()), *("" if value is None else f"{value:.4f}" for value in values)]
            )
