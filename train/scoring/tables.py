"""Scores as a table for the terminal, and as a CSV with a row for each image."""

import csv
from pathlib import Path
from typing import Any

from copt_uda.errors import listing
from copt_uda.io.csv_file import as_text_cell
from copt_uda.io.files import atomic_path

from .scores import MEASURES, Scores, mean_iou


def with_interval(value: float | None, interval: list[float] | None, decimals: int = 0) -> str:
    if value is None or interval is None:
        return "-"
    return "{:.{d}f} ({:.{d}f} to {:.{d}f})".format(value, *interval, d=decimals)


def _points_table(summary: dict[str, Any]) -> str:
    rows = [("class", "points", "IoU", "area in %")]
    for name, points in summary["points"].items():
        iou = with_interval(summary["iou"][name], summary["iou_interval"][name])
        rows.append((name, f"{points:,}", iou, with_interval(summary["area"][name], summary["area_interval"][name], 1)))
    width = max(len(row[0]) for row in rows)
    head, *lines = (f"  {name:<{width}}{points:>9}{iou:>18}{area:>24}" for name, points, iou, area in rows)
    rule, total = "  " + "-" * (len(head) - 2), sum(summary["points"].values())
    mean = f"  mIoU {with_interval(summary['miou'], summary['miou_interval'])}, from {total:,} points."
    few = f"\n  Too few points to judge: {listing(names, 30)}." if (names := summary["too_few_points"]) else ""
    return "\n".join([head, rule, *lines, rule, f"{mean} Brackets hold 95% intervals.{few}"])


def score_table(summary: dict[str, Any]) -> str:
    if "points" in summary:
        return _points_table(summary)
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
