"""Telling whether two runs had the same inputs."""

import hashlib
from typing import Any

from torch import Tensor

from copt_uda.errors import listing

from ..config.plan import Plan
from ..config.stored import RunSettings
from ..data.dataset import Data
from ..data.sampling.survey import Survey


def describe(survey: Survey) -> dict[str, Any]:
    """For `metrics.json`."""
    described = survey.split.description | {"reading": _readings(survey)}
    if not survey.split.labelled:
        return described
    labels = repr((survey.split.classes.names, survey.label_digests))
    return described | {"labels": hashlib.sha256(labels.encode(errors="replace")).hexdigest()[:16]}


def _readings(survey: Survey) -> list[dict[str, list[float]]]:
    """Each set's own bands, range and pixel size, where it has any."""
    sets = [
        {"bands": one.bands, "range": one.range, "pixel_size": [one.pixel_size] if one.pixel_size else None}
        for one in survey.split.sets
    ]
    return [{key: list(value) for key, value in own.items() if value} for own in sets if any(own.values())]


def surveys_in_use(plan: Plan, data: Data) -> dict[str, Survey]:
    return {role: survey for role, survey in data.surveys.items() if role != "target" or plan.uses_teacher}


def describe_inputs(settings: RunSettings, data: Data, text: Tensor | None, processes: int) -> dict[str, Any]:
    """All that shapes a run."""
    encodings = data.taught[0].split.encodings if settings.plan.data.file else []
    trained = {role: survey for role, survey in surveys_in_use(settings.plan, data).items() if role != "val"}
    return {
        "config": settings.dump(),
        "processes": processes,
        "classes": list(data.classes.names),
        "data_file": {
            "flip": data.flip,
            **{f"bands and ranges of the {role} sets": _readings(survey) for role, survey in trained.items()},
            "range": data.range,
            "feature_distance": data.distance_classes,
        },
        "label_values": [sorted(encoding.indices.items()) for encoding in encodings],
        "files": {role: survey.split.file_sizes for role, survey in trained.items()},
        "images": {role: survey.image_digests for role, survey in trained.items()},
        "labels": {role: survey.label_digests for role, survey in trained.items() if survey.split.labelled},
        "text": text,
    }


def changed_inputs(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """A checkpoint of format 1 has no `data_file`, `images` or `labels` to compare."""
    old, new = ({key: one[key] for key in ("processes", "classes")} | one.get("data_file", {}) for one in (then, now))
    changes = [f"{key}: was {old[key]}, now {new.get(key)}" for key in old if old[key] != new.get(key)]
    if then["label_values"] != now["label_values"]:
        changes.append("the data file maps label values to other classes")
    contents = "images" if "images" in then else "files"
    for role in sorted(then[contents].keys() | now[contents].keys()):
        old, new = then[contents].get(role, {}), now[contents].get(role, {})
        # A few changed images have been repaired. If most have changed, this is other data under the same names.
        changed = {name for name in old.keys() & new.keys() if old[name] != new[name]}
        replaced = changed if len(changed) > max(len(old) / 2, 1) else set()
        labels = then.get("labels", {}).get(role, {}), now["labels"].get(role, {})
        relabelled = {name for name, digest in labels[0].items() if labels[1].get(name, digest) != digest}
        kinds = {
            "added": new.keys() - old,
            "gone": old.keys() - new,
            "replaced": replaced,
            "with other labels": relabelled,
        }
        changes += [f"{role} images {verb}: {listing(sorted(names), 5)}" for verb, names in kinds.items() if names]
    if then["text"] is not None and now["text"] is not None and not then["text"].equal(now["text"]):
        changes.append(f"embeddings: {now['config']['embeddings']} does not hold those that the run began with")
    return changes
