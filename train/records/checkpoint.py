"""`last.pt`, and the check that a resumed run is the same run."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch
from torch import Tensor

from copt_uda.errors import UserError, first_line, listing
from copt_uda.io.files import atomic_path, check_format_version
from copt_uda.models.released import upgrade_checkpoint
from copt_uda.models.state import read_file

from ..config.stored import RunSettings
from ..data.dataset import Data
from ..method.step import AdaptationStep

FORMAT_VERSION = 1


def _parts(step: AdaptationStep) -> dict[str, Any]:
    parts = {
        "student": step.student,
        "teacher": step.teacher and step.teacher.network,
        "reference": step.reference,
        "copt": step.copt,
        "optimizer": step.optimizer,
    }
    return {name: part for name, part in parts.items() if part is not None}


def save_checkpoint(path: Path, step: AdaptationStep, progress: dict[str, Any]) -> None:
    state = {name: part.state_dict() for name, part in _parts(step).items()}
    try:
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            torch.save({"format_version": FORMAT_VERSION, **progress, **state}, file)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"{path} could not be written: {first_line(error.__context__ or error)}. Any earlier checkpoint is "
            "as it was. Make room on the disk, then repeat the command with --resume."
        ) from None


def read_checkpoint(path: Path) -> dict[str, Any]:
    content = read_file(path, "a checkpoint")
    check_format_version(content.get("format_version"), FORMAT_VERSION, path, "checkpoint")
    with ZipFile(path) as archive:  # PyTorch writes a checksum for each tensor, and never reads it
        if archive.testzip():
            raise UserError(
                f"{path} is damaged: its checksums do not match. Restore it from a copy, or start a new run from "
                f"the weights beside it with --init {path.parent}."
            )
    return content


def restore(step: AdaptationStep, content: dict[str, Any]) -> None:
    upgrade_checkpoint(content, step.student, step.optimizer)
    for name, part in _parts(step).items():
        part.load_state_dict(content.pop(name))


def describe_inputs(settings: RunSettings, data: Data, text: Tensor | None, processes: int) -> dict[str, Any]:
    """All that shapes a run, but for the contents of its images and labels, which may be repaired."""
    codings = data.source.split.codings if settings.plan.data.file else []
    return {
        "config": settings.dump(),
        "processes": processes,
        "classes": list(data.classes.names),
        "label_values": [sorted(coding.rows.items()) for coding in codings],
        "files": {role: split.file_sizes for role, split in data.splits(settings.plan).items() if role != "val"},
        "text": text,
    }


def changed_inputs(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = [f"{key}: was {then[key]}, now {now[key]}" for key in ("processes", "classes") if then[key] != now[key]]
    if then["label_values"] != now["label_values"]:
        changes.append("the data file maps label values to other classes")
    for role in sorted(then["files"].keys() & now["files"].keys()):
        old, new = then["files"][role], now["files"][role]
        # A few changed files have been repaired. If most have changed, this is other data under the same names.
        changed = {name for name in old.keys() & new.keys() if old[name] != new[name]}
        replaced = changed if len(changed) > max(len(old) / 2, 1) else set()
        for verb, names in (("added", new.keys() - old), ("gone", old.keys() - new), ("replaced", replaced)):
            changes += [f"{role} images {verb}: {listing(sorted(names), 5)}"] if names else []
    if then["text"] is not None and now["text"] is not None and not then["text"].equal(now["text"]):
        changes.append(f"embeddings: {now['config']['embeddings']} does not hold those that the run began with")
    return changes
