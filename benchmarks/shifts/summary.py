"""The study's results as Markdown and as a plot: python benchmarks/shifts/summary.py [--plot FILE.png]

Only the latest recipe's runs count. A dash is a run that has not been made, and an arm with none has no row.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

import numpy as np
from arms import INTERVALS, RESULTS, SHIFTS, STREETS, Results, read_results
from scipy import stats

from copt_uda.train.report.plots import new_figure, save_png

Scores = dict[tuple[str, int], float]
"""By shift and seed."""

ADAPTING = {
    "U-Net on the source": "u-net",
    "`source-only`": "source-only",
    "`mic`": "mic",
    "The default, before self-training": "before",
    "**The default**": "default",
    "With three labelled target images": "three-labels",
    "With all target labels": "all-labels",
}
TEXTS = {
    "**The default**": "default",
    "`a photo of a <class>`": "plain-text",
    "Random vectors": "random-text",
    "`mic`": "mic",
}
POINTS = {
    "The default": "default",
    "**With 100 points from `copt-ask`**": "points",
    "The same, a tenth answered wrongly": "wrong-points",
    "With 100 uniformly random points": "random-points",
    "With three full masks": "three-labels",
}
NARROWEST_AXIS = 12
"""In points, so that noise does not fill a panel."""


def scores_of(results: Results, arm: str, shifts: Sequence[str] = SHIFTS) -> Scores:
    arm, key = ("default", "source_miou") if arm == "before" else (arm, "miou")
    return {(shift, seed): row[key] for (shift, own, seed), row in results.items() if own == arm and shift in shifts}


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    first, *others = (f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows))
    print(first, "|---" * len(header) + "|", *others, "", sep="\n")


def by_shift(scores: Scores, shifts: Sequence[str]) -> list[str]:
    return [" / ".join(f"{v:.1f}" for key, v in sorted(scores.items()) if key[0] == shift) or "–" for shift in shifts]


def lead_in_words(ours: Scores, other: Scores, over_shifts: bool) -> str:
    """Runs are paired by shift and seed. The interval is a bootstrap over the shifts, or Student's over the pairs."""
    pairs = {key: value - other[key] for key, value in ours.items() if key in other}
    by_shifts = [[lead for key, lead in pairs.items() if key[0] == shift] for shift in SHIFTS]
    leads = [mean(own) for own in by_shifts if own] if over_shifts else list(pairs.values())
    if len(leads) < 2 or not any(leads):
        return ""
    if over_shifts:
        low, high = stats.bootstrap([leads], np.mean, method="percentile", random_state=0).confidence_interval
    else:
        low, high = stats.ttest_1samp(leads, 0).confidence_interval(0.95)
    return f"{mean(leads):+.1f} ({low:+.1f} to {high:+.1f})".replace("-", "−")


def print_arms(results: Results, arms: dict[str, str], leader: str, title: str, shifts: Sequence[str] = SHIFTS) -> None:
    ours, rows = scores_of(results, leader, shifts), []
    for name, arm in arms.items():
        own = scores_of(results, arm, shifts)
        if own:
            rows.append((name, *by_shift(own, shifts), lead_in_words(ours, own, over_shifts=shifts == SHIFTS)))
    if len(rows) > 1:
        print_table(["mIoU", *(f"`{shift}`" for shift in shifts), title], rows)


def print_intervals() -> None:
    lines = INTERVALS.read_text(encoding="utf-8").splitlines() if INTERVALS.exists() else []
    found = {row["shift"]: row for row in map(json.loads, lines)}
    measures = {f"Width for {int(count):,} points, in mIoU": (count, "width") for count in ("100", "300", "1000")}
    measures |= {f"{name} held with 300 points, in %": ("300", name.lower()) for name in ("mIoU", "IoU", "Area")}
    rows = [
        (title, *(f"{found[shift][count][key]:.0f}" if shift in found else "–" for shift in SHIFTS))
        for title, (count, key) in measures.items()
    ]
    if found:
        print_table(["", *(f"`{shift}`" for shift in SHIFTS)], rows)


def plot(scores: dict[str, Scores], path: Path) -> None:
    with new_figure(13, 0.8 + 0.3 * len(scores)) as figure:
        for axes, shift in zip(figure.subplots(1, len(SHIFTS), sharey=True), SHIFTS, strict=True):
            for y, (title, values) in enumerate(scores.items()):
                own = [value for key, value in values.items() if key[0] == shift]
                axes.plot(own, [y] * len(own), "o", color="#1f5fa8" if "*" in title else "#8b949e")
            low, high = axes.get_xlim()
            margin = max(NARROWEST_AXIS - (high - low), 2) / 2
            axes.set(title=shift, xlabel="mIoU", xlim=(low - margin, high + margin), ylim=(len(scores) - 0.5, -0.5))
            axes.set_yticks(range(len(scores)), [title.replace("*", "").replace("`", "") for title in scores])
            axes.grid(alpha=0.3)
        save_png(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    results = read_results(options.results)
    print_arms(results, ADAPTING, "default", "The default's lead")
    print_arms(results, TEXTS, "default", "The default's lead", STREETS)
    print_arms(results, POINTS, "points", "The lead of the 100 points")
    print_intervals()
    if options.plot:
        rows = list(ADAPTING.items())
        rows.insert(5, ("**With 100 points**", "points"))
        plot({title: scores for title, arm in rows if (scores := scores_of(results, arm))}, options.plot)


if __name__ == "__main__":
    main()
