"""The study's results as Markdown and as a plot: python benchmarks/shifts/summary.py [PLOT.png]

Only runs of the present recipe count. A dash is a run that has not been made.
"""

import sys
from pathlib import Path
from statistics import mean, stdev

from arms import SHIFTS, read_results

from copt_uda.train.report.plots import new_figure, save_png

ROWS = {
    "Version 0.2.0's default": ("0.2.0", "miou"),
    "U-Net on the source, for the same time": ("u-net", "miou"),
    "`source-only`": ("source-only", "miou"),
    "The default, before self-training": ("default", "source_miou"),
    "**The default**": ("default", "miou"),
    "With three labelled target images": ("three-labels", "miou"),
    "With all target labels": ("all-labels", "miou"),
}
CLEAR = 3
"""A change of this many points is one that the check should get right."""


def main() -> None:
    runs = read_results()
    scores = {
        title: {(shift, seed): row[key] for (shift, own, seed), row in runs.items() if own == arm}
        for title, (arm, key) in ROWS.items()
    }
    scores = {title: values for title, values in scores.items() if values}
    default = scores["**The default**"]
    print(f"| mIoU | {' | '.join(f'`{shift}`' for shift in SHIFTS)} | The default's lead |\n{'|---' * 7}|")
    for title, values in scores.items():
        cells = [" / ".join(f"{v:.1f}" for key, v in sorted(values.items()) if key[0] == s) or "–" for s in SHIFTS]
        leads = [default[key] - value for key, value in values.items() if key in default]
        lead = f"{mean(leads):+.1f} ± {stdev(leads):.1f}" if len(leads) > 1 and values is not default else ""
        print(f"| {title} | {' | '.join(cells)} | {lead} |")

    judged = [row for row in runs.values() if None not in (row["source_miou"], row["adapted_miou"])]
    gains = [(row["adapted_miou"] - row["source_miou"], row["kept"]) for row in judged]
    print("\n| Adaptation | Runs | Kept the source model |\n|---|---|---|")
    for title, kept in {
        f"cost {CLEAR} points or more": [kept for gain, kept in gains if gain <= -CLEAR],
        "changed less": [kept for gain, kept in gains if abs(gain) < CLEAR],
        f"gained {CLEAR} points or more": [kept for gain, kept in gains if gain >= CLEAR],
    }.items():
        print(f"| {title} | {len(kept)} | {kept.count('source')} |")
    for path in sys.argv[1:]:
        plot(scores, Path(path))


def plot(scores: dict[str, dict[tuple[str, int], float]], path: Path) -> None:
    with new_figure(11, 0.8 + 0.3 * len(scores)) as figure:
        for axes, shift in zip(figure.subplots(1, len(SHIFTS), sharey=True), SHIFTS, strict=True):
            for y, (title, values) in enumerate(scores.items()):
                own = [value for key, value in values.items() if key[0] == shift]
                axes.plot(own, [y] * len(own), "o", color="#1f5fa8" if "*" in title else "#8b949e")
            axes.set(title=shift, xlabel="mIoU", xlim=(30, 100), ylim=(len(scores) - 0.5, -0.5))
            axes.set_yticks(range(len(scores)), [title.strip("*`") for title in scores])
            axes.grid(alpha=0.3)
        save_png(figure, path)


if __name__ == "__main__":
    main()
