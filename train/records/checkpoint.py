"""`last.pt`: all that a run needs to go on."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch

from copt_uda.errors import UserError, first_line
from copt_uda.io.files import atomic_path, check_format_version
from copt_uda.models.released import upgrade_checkpoint
from copt_uda.models.state import read_file

from ..method.step import AdaptationStep

FORMAT_VERSION = 2


def _parts(step: AdaptationStep) -> dict[str, Any]:
    parts: dict[str, Any] = {"student": step.student, **step.parts, "optimizer": step.optimizer}
    return parts | ({"scaler": step.scaler} if step.scaler.is_enabled() else {})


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
        if name != "scaler" or name in content:  # the run may have begun in another precision
            part.load_state_dict(content.pop(name))
