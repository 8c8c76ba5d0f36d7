"""The study's results as Markdown and as a plot: python benchmarks/shifts/summary.py [--plot FILE.png]

Only runs of the latest recipe in the results count. A dash is a run that has not been made.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

import numpy as np
from arms import ARMS, RESULTS, SHIFTS, Results, read_results
from scipy import stats

from copt_uda.train.report.plots import new_figure, save_png

Scores = dict[tuple[str, int], float]
"""By shift and seed."""

ROWS = {
    "U-Net on the source, for the same time": ("u-net", "miou"),
    "`source-only`": ("source-only", "miou"),
    "`mic`": ("mic", "miou"),
    "The default, before self-training": ("default", "source_miou"),
    "**The default**": ("default", "miou"),
    "With three labelled target images": ("three-labels", "miou"),
    "With all target labels": ("all-labels", "miou"),
}
NARROWEST_AXIS = 12
"""In points, so that noise does not fill a panel."""


def scores_of(results: Results, arm: str, key: str = "miou") -> Scores:
    return {(shift, seed): row[key] for (shift, own, seed), row in results.items() if own == arm}


def paired(ours: Scores, other: Scores) -> list[float]:
    return [value - other[key] for key, value in ours.items() if key in other]


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    first, *others = (f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows))
    print(first, "|---" * len(header) + "|", *others, "", sep="\n")


def by_shift(scores: Scores, shifts: Sequence[str]) -> list[str]:
    return [" / ".join(f"{v:.1f}" for key, v in sorted(scores.items()) if key[0] == shift) or "–" for shift in shifts]


def lead_in_words(ours: Scores, other: Scores) -> str:
    """Runs are paired by shift and seed. The interval is a bootstrap over the shifts."""
    leads = []
    for shift in SHIFTS:
        if pairs := paired({key: value for key, value in ours.items() if key[0] == shift}, other):
            leads.append(mean(pairs))
    if len(leads) < 2 or not any(leads):
        return ""
    low, high = stats.bootstrap([leads], np.mean, method="percentile", random_state=0).confidence_interval
    ahead = sum(lead > 0 for lead in leads)
    return f"{mean(leads):+.1f} ({low:+.1f} to {high:+.1f}); ahead on {ahead} of {len(leads)}".replace("-", "−")


def print_way(results: Results) -> None:
    """A ratio of means, as the way is too short on some shifts to divide by."""
    start = scores_of(results, "source-only")
    three, whole = (paired(scores_of(results, arm), start) for arm in ("three-labels", "all-labels"))
    if len(three) == len(whole) > 0:
        gains = f"{mean(three):.1f} of the {mean(whole):.1f} points"
        print(f"Three labelled images win {gains} that all labels win, or {mean(three) / mean(whole):.0%}.\n")


def print_text(results: Results) -> None:
    """True and shuffled text are compared after adaptation, whichever model the check kept."""
    shifts = ARMS["shuffled-text"].shifts
    true, shuffled = (scores_of(results, arm, "adapted_miou") for arm in ("default", "shuffled-text"))
    table = {
        "True text": true,
        "Shuffled text": shuffled,
        "Trained on the text's masks": scores_of(results, "text-masks"),
        "Three classes from the text": scores_of(results, "fewer-classes"),
    }
    rows = [(title, *by_shift(scores, shifts)) for title, scores in table.items()]
    print_table(["mIoU", *(f"`{shift}`" for shift in shifts)], rows)
    if len(leads := paired(true, shuffled)) > 1:
        low, high = stats.ttest_1samp(leads, 0).confidence_interval(0.95)
        print(f"True less shuffled text, {len(leads)} pairs: {mean(leads):+.2f}, 95% from {low:+.2f} to {high:+.2f}")


def plot(scores: dict[str, Scores], shifts: Sequence[str], path: Path) -> None:
    with new_figure(11, 0.8 + 0.3 * len(scores)) as figure:
        for axes, shift in zip(figure.subplots(1, len(shifts), sharey=True), shifts, strict=True):
            for y, (title, values) in enumerate(scores.items()):
                own = [value for key, value in values.items() if key[0] == shift]
                axes.plot(own, [y] * len(own), "o", color="#1f5fa8" if "*" in title else "#8b949e")
            low, high = axes.get_xlim()
            margin = max(NARROWEST_AXIS - (high - low), 2) / 2
            axes.set(title=shift, xlabel="mIoU", xlim=(low - margin, high + margin), ylim=(len(scores) - 0.5, -0.5))
            axes.set_yticks(range(len(scores)), [title.strip("*`") for title in scores])
            axes.grid(alpha=0.3)
        save_png(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    results = read_results(options.results)
    scores = {title: values for title, row in ROWS.items() if (values := scores_of(results, *row))}
    default = scores_of(results, "default")
    shifts = [shift for shift in SHIFTS if (shift, 0) in default]
    rows = [(title, *by_shift(own, shifts), lead_in_words(default, own)) for title, own in scores.items()]
    print_table(["mIoU", *(f"`{shift}`" for shift in shifts), "The default's lead"], rows)
    print_way(results)
    print_text(results)
    if options.plot:
        plot(scores, shifts, options.plot)


if __name__ == "__main__":
    main()
