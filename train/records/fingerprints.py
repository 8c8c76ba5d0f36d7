"""Telling whether two runs had the same inputs."""

import hashlib
from typing import Any

from torch import Tensor

from copt_uda.errors import listing

from ..config.stored import RunSettings
from ..data.dataset import Data
from ..data.survey import Survey


def describe(found: Survey) -> dict[str, Any]:
    """For `metrics.json`."""
    if not found.split.labelled:
        return found.split.description
    labels = repr((found.split.classes.names, found.label_digests))
    return found.split.description | {"labels": hashlib.sha256(labels.encode(errors="replace")).hexdigest()[:16]}


def surveys_in_use(settings: RunSettings, data: Data) -> dict[str, Survey]:
    used = {"target": settings.plan.uses_teacher, "labelled": settings.plan.data.labelled_share > 0}
    return {role: found for role, found in data.surveys.items() if used.get(role, True)}


def describe_inputs(settings: RunSettings, data: Data, text: Tensor | None, processes: int) -> dict[str, Any]:
    """All that shapes a run."""
    codings = data.source.split.codings if settings.plan.data.file else []
    trained = {role: found for role, found in surveys_in_use(settings, data).items() if role != "val"}
    return {
        "config": settings.dump(),
        "processes": processes,
        "classes": list(data.classes.names),
        "data_file": {
            "flip": data.flip,
            "bands": data.bands,
            "range": data.range,
            "feature_distance": data.distance_classes,
        },
        "label_values": [sorted(coding.rows.items()) for coding in codings],
        "files": {role: found.split.file_sizes for role, found in trained.items()},
        "images": {role: found.image_digests for role, found in trained.items()},
        "labels": {role: found.label_digests for role, found in trained.items() if found.split.labelled},
        "text": text,
    }


def changed_inputs(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """A checkpoint of format 1 has no `data_file`, `images` or `labels` to compare."""
    old, new = ({key: one[key] for key in ("processes", "classes")} | one.get("data_file", {}) for one in (then, now))
    changes = [f"{key}: was {old[key]}, now {new[key]}" for key in old if old[key] != new[key]]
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
