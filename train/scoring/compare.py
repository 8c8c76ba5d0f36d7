"""Runs side by side, grouped by the settings in which they differ."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from copt_uda.errors import UserError, first_line

from ..config.schema import MASKING_METHODS, METHODS, Config
from ..config.stored import shaping
from ..records.folder import RunFolder


@dataclass
class Run:
    path: Path
    seed: int
    settings: dict[str, Any]
    miou: float
    val: dict[str, Any]
    scored_on: str


def compare(paths: Sequence[Path]) -> dict[str, Any]:
    """The runs that were scored on the commonest validation data, in groups; and the others, with the reason."""
    runs, apart = [], []
    for folder in _folders(paths):
        try:
            runs.append(_read(folder))
        except UserError as error:
            apart.append({"run": str(folder.path), "reason": first_line(error)})
    data = [run.scored_on for run in runs]
    common = max(data, key=data.count, default=None)
    for run in runs:
        if run.scored_on != common:
            reason = f"scored on other data or classes ({run.val['name']}, {run.val['images']} images)"
            apart.append({"run": str(run.path), "reason": reason})
    runs = [run for run in runs if run.scored_on == common]

    keys = dict.fromkeys(key for run in runs for key in run.settings)
    differing = [key for key in keys if len({json.dumps(r.settings[key]) for r in runs if key in r.settings}) > 1]
    groups: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (METHODS.index(run.settings["method"]), run.seed)):
        own = {key: run.settings[key] for key in differing if key in run.settings}
        groups.setdefault(json.dumps(own), []).append(run)
    return {
        "val": runs[0].val if runs else None,
        "groups": [_summarise(json.loads(settings), members) for settings, members in groups.items()],
        "apart": apart,
    }


def _folders(paths: Sequence[Path]) -> Iterator[RunFolder]:
    """Each run once. A folder that is not a run stands for the runs in it."""
    found: dict[Path, RunFolder] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no folder {path}.")
        inside = [child for child in sorted(path.glob("*")) if RunFolder(child).holds_run()]
        for folder in [path] if RunFolder(path).holds_run() or not inside else inside:
            found.setdefault(folder.resolve(), RunFolder(folder))
    yield from found.values()


def _read(folder: RunFolder) -> Run:
    if not folder.config.is_file():
        raise UserError("not a run folder")
    if not folder.metrics.exists():
        raise UserError("unfinished")
    config, metrics = folder.read_settings().plan, folder.read_metrics()
    if metrics["miou"] is None:
        raise UserError("it has no validation set")
    settings = {key: value for key, value in shaping(config.flat()).items() if _in_effect(key, config)}
    settings["processes"] = metrics["processes"]
    settings |= {f"{role} images": metrics[role]["fingerprint"][:8] for role in ("source", "target") if role in metrics}
    if metrics["text"]:
        settings["embeddings"] = metrics["text"]
    key = "miou16" if "miou16" in metrics else "miou"
    scored_on = json.dumps([metrics["val"]["fingerprint"], sorted(metrics["iou"]), key])
    return Run(folder.path, config.seed, settings, metrics[key], metrics["val"] | {"score": key}, scored_on)


def _in_effect(key: str, config: Config) -> bool:
    """A setting of a term that the method lacks tells no runs apart."""
    terms = {
        "teacher": config.uses_teacher,
        "masking": config.method in MASKING_METHODS,
        "copt": config.method == "copt",
    }
    return key not in ("seed", "data.val") and terms.get(key.partition(".")[0], True)


def _summarise(settings: dict[str, Any], runs: list[Run]) -> dict[str, Any]:
    """Runs that repeat a seed count as one, so that copies do not shrink the spread."""
    seeds = sorted({run.seed for run in runs})
    scores = [mean(run.miou for run in runs if run.seed == seed) for seed in seeds]
    return {
        "settings": settings,
        "mean": mean(scores),
        "std": stdev(scores) if len(scores) > 1 else None,
        "seeds": len(seeds),
        "runs": [{"run": str(run.path), "seed": run.seed, "miou": run.miou} for run in runs],
    }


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
    lines = []
    if val := comparison["val"]:
        groups = comparison["groups"]
        labels, footnote = _labels(groups)
        width = max(map(len, ["settings", *labels]))
        lines += [
            f"{_score_name(val)} on {val['name']} ({val['images']} images)",
            f"{'settings':<{width}}   mean    std  seeds",
        ]
        for label, group in zip(labels, groups, strict=True):
            spread = "-" if group["std"] is None else f"{group['std']:.1f}"
            lines.append(f"{label:<{width}}  {group['mean']:5.1f}  {spread:>5}  {group['seeds']:5}")
        lines += [footnote] if footnote else []
    if comparison["apart"]:
        lines += ["Kept apart:", *(f"  {entry['run']}: {entry['reason']}" for entry in comparison["apart"])]
    return "\n".join(lines)


def _score_name(val: dict[str, Any]) -> str:
    return "mIoU over 16 classes" if val["score"] == "miou16" else "mIoU"


def plot(comparison: dict[str, Any], path: Path) -> None:
    from textwrap import fill

    from ..report.plots import new_figure, save_png

    groups, val = comparison["groups"], comparison["val"]
    names, footnote = _labels(groups)
    labels = [fill(name, 50) for name in names]
    with new_figure(9, 1 + len(groups) * (0.3 + 0.15 * max(text.count("\n") for text in labels))) as figure:
        axes = figure.subplots()
        for y, group in enumerate(groups):
            axes.errorbar(group["mean"], y, xerr=group["std"], fmt="s", color="#1f5fa8", capsize=4)
            axes.plot(
                [run["miou"] for run in group["runs"]],
                [y] * len(group["runs"]),
                ".",
                color="#e07b00",
                zorder=3,
            )
        axes.set_yticks(range(len(groups)), labels)
        axes.set(
            ylim=(len(groups) - 0.5, -0.5),
            xlabel=f"{_score_name(val)} on {val['name']}: runs, mean and standard deviation",
        )
        axes.grid(axis="x", alpha=0.3)
        figure.supxlabel(fill(footnote, 140), fontsize="small")
        save_png(figure, path)
