"""Runs side by side, grouped by the settings in which they differ."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from copt_uda.errors import UserError, first_line
from copt_uda.models.state import read_file

from ..config.schema import MASKING_METHODS, METHODS, Config
from ..config.stored import shaping
from ..records.folder import RunFolder


@dataclass
class Run:
    path: Path
    seed: int
    settings: dict[str, Any]
    miou: float
    iou: dict[str, float | None]
    val: dict[str, Any]
    scored_on: str


def compare(paths: Sequence[Path]) -> dict[str, Any]:
    """The runs that were scored on the commonest validation data, in groups; and the others, with the reason."""
    runs, apart, unscored = [], [], []
    for folder in _folders(paths):
        try:
            metrics = _finished(folder)
            if metrics["miou"] is not None:
                runs.append(_read(folder, metrics))
                continue
            verdict = {"kept": metrics.get("kept"), "reason": metrics.get("reason", "it has no verdict")}
            unscored.append({"run": str(folder.path), **verdict, "not_learnt": metrics.get("not_learnt", [])})
        except UserError as error:
            apart.append({"run": str(folder.path), "reason": first_line(error)})
    data = [run.scored_on for run in runs]
    common = max(data, key=data.count, default=None)
    encodings = [run.val["labels"] for run in runs if run.scored_on == common and "labels" in run.val]
    encoding = max(encodings, key=encodings.count, default=None)
    for run in list(runs):
        if run.scored_on != common or run.val.get("labels", encoding) != encoding:
            reason = f"scored on other data, classes or label values ({run.val['name']}, {run.val['images']} images)"
            apart.append({"run": str(run.path), "reason": reason})
            runs.remove(run)

    keys = dict.fromkeys(key for run in runs for key in run.settings)
    differing = [key for key in keys if len({json.dumps(r.settings[key]) for r in runs if key in r.settings}) > 1]
    groups: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (METHODS.index(run.settings["method"]), run.seed)):
        own = {key: run.settings[key] for key in differing if key in run.settings}
        groups.setdefault(json.dumps(own), []).append(run)
    return {
        "val": runs[0].val if runs else None,
        "groups": [_summarise(json.loads(settings), members) for settings, members in groups.items()],
        "unscored": unscored,
        "apart": apart,
    }


def _folders(paths: Sequence[Path]) -> list[RunFolder]:
    """Each run once. A folder that is not a run stands for the runs in it."""
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no folder {path}.")
        inside = [child for child in sorted(path.glob("*")) if RunFolder(child).holds_run()]
        for folder in [path] if RunFolder(path).holds_run() or not inside else inside:
            folders.setdefault(folder.resolve(), RunFolder(folder))
    return list(folders.values())


def _finished(folder: RunFolder) -> dict[str, Any]:
    if not folder.config.is_file():
        raise UserError("not a run folder")
    if not folder.metrics.exists():
        raise UserError("unfinished")
    return folder.read_metrics()


def _read(folder: RunFolder, metrics: dict[str, Any]) -> Run:
    config = folder.read_settings().plan
    settings = {key: value for key, value in shaping(config.flat()).items() if _in_effect(key, config)}
    settings["processes"] = metrics["processes"]
    for role in [role for role in ("source", "target", "labelled") if role in metrics]:
        settings[f"{role} images"] = metrics[role]["fingerprint"][:8]
        settings |= {f"{role} labels": metrics[role]["labels"][:8]} if "labels" in metrics[role] else {}
    settings["bands and ranges"] = [metrics.get(role, {}).get("reading", []) for role in ("source", "val")]
    if "labels" not in metrics["val"] and config.data.file and folder.checkpoint.exists():  # a run of version 0.2.0
        settings["label values"] = read_file(folder.checkpoint, "a checkpoint")["inputs"]["label_values"]
    settings["labelled target images"] = metrics["labelled"]["images"] if "labelled" in metrics else 0
    if metrics["text"]:
        settings["embeddings"] = metrics["text"]
    key = "miou16" if "miou16" in metrics else "miou"
    scored_on = json.dumps([metrics["val"]["fingerprint"], sorted(metrics["iou"]), key])
    return Run(
        folder.path, config.seed, settings, metrics[key], metrics["iou"], metrics["val"] | {"score": key}, scored_on
    )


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
    by_class = {name: [iou for run in runs if (iou := run.iou[name]) is not None] for name in runs[0].iou}
    lowest, weakest = min((mean(values), name) for name, values in by_class.items() if values)
    return {
        "settings": settings,
        "mean": mean(scores),
        "std": stdev(scores) if len(scores) > 1 else None,
        "seeds": len(seeds),
        "weakest": {"class": weakest, "iou": lowest},
        "runs": [{"run": str(run.path), "seed": run.seed, "miou": run.miou} for run in runs],
    }
