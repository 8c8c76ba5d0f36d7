"""A comparison of runs as a table and as a plot."""

import json
import shutil
from collections import Counter
from pathlib import Path
from textwrap import fill, wrap
from typing import Any

from copt_uda.errors import listing

from ..config.schema import METHODS


def _labels(groups: list[dict[str, Any]]) -> tuple[list[str], str]:
    """A label for each group; and a footnote with the settings that most groups share, which the labels leave out."""
    words = [[_word(key, value) for key, value in group["settings"].items()] for group in groups]
    counts = Counter(word for group in words for word in group if word not in METHODS)
    usual = [word for word, count in counts.items() if count > max(len(groups) / 2, 2)]
    nameless = "the usual settings" if usual else "all runs"
    footnote = f"Unless a row says otherwise: {', '.join(usual)}" if usual else ""
    return [" ".join(word for word in group if word not in usual) or nameless for group in words], footnote


def _word(key: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return text if key == "method" else f"{key}={text}"


def table(comparison: dict[str, Any]) -> str:
    lines, columns = [], min(max(shutil.get_terminal_size().columns, 60), 120)

    def paragraph(text: str, indent: str = "") -> str:
        return fill(text, columns, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False)

    if val := comparison["val"]:
        groups = comparison["groups"]
        labels, footnote = _labels(groups)
        weakest = [f"{group['weakest']['iou']:5.1f} {group['weakest']['class'][:14]}" for group in groups]
        width = min(max(map(len, ["settings", *labels])), columns - 43)
        lines += [
            paragraph(f"{_score_name(val)} on {val['name']} ({val['images']} images)"),
            f"{'settings':<{width}}   mean    std  seeds  weakest class",
        ]
        for label, group, weak in zip(labels, groups, weakest, strict=True):
            spread = "-" if group["std"] is None else f"{group['std']:.1f}"
            first, *rest = wrap(label, width, subsequent_indent="  ", break_on_hyphens=False)
            lines += [f"{first:<{width}}  {group['mean']:5.1f}  {spread:>5}  {group['seeds']:5}  {weak}", *rest]
        lines += [paragraph(footnote)] if footnote else []
    for title, key in (("Without a validation set:", "unscored"), ("Kept apart:", "apart")):
        for entry in comparison[key]:
            lines += [title] if entry is comparison[key][0] else []
            kept = f"kept the {entry['kept']} model. " if entry.get("kept") else ""
            missed = f" Not learnt: {listing(entry['not_learnt'])}." if entry.get("not_learnt") else ""
            lines.append(paragraph(f"{entry['run']}: {kept}{entry['reason']}{missed}", "  "))
    return "\n".join(lines)


def _score_name(val: dict[str, Any]) -> str:
    return "mIoU over 16 classes" if val["score"] == "miou16" else "mIoU"


def plot(comparison: dict[str, Any], path: Path) -> None:
    from .plots import new_figure, save_png

    groups, val = comparison["groups"], comparison["val"]
    names, footnote = _labels(groups)
    labels = [fill(name, 50) for name in names]
    with new_figure(9, 1 + len(groups) * (0.3 + 0.15 * max(text.count("\n") for text in labels))) as figure:
        axes = figure.subplots()
        for y, group in enumerate(groups):
            axes.errorbar(group["mean"], y, xerr=group["std"], fmt="s", color="#1f5fa8", capsize=4)
            scores = [run["miou"] for run in group["runs"]]
            axes.plot(scores, [y] * len(scores), ".", color="#e07b00", zorder=3)
        axes.set_yticks(range(len(groups)), labels)
        axes.set(
            ylim=(len(groups) - 0.5, -0.5),
            xlabel=f"{_score_name(val)} on {val['name']}: runs, mean and standard deviation",
        )
        axes.grid(axis="x", alpha=0.3)
        figure.supxlabel(fill(footnote, 140), fontsize="small")
        save_png(figure, path)
