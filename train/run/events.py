"""The TensorBoard copy of a run's history."""

from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from ..records.history import History

_SUFFIX = ".copt"
"""Tells our event files from any others in the folder."""


class Events:
    def __init__(self, folder: Path, history: History):
        """Start again from `history`, so that steps after the checkpoint are not shown twice."""
        for earlier in folder.glob(f"events.out.tfevents.*{_SUFFIX}"):
            earlier.unlink()
        self.writer = SummaryWriter(str(folder), flush_secs=10, filename_suffix=_SUFFIX)
        for row in history.rows:
            self.add_row(row)
        for validation in history.validations:
            self.add_validation(validation)

    def add_row(self, row: dict[str, float]) -> None:
        for name, value in row.items():
            if name != "step":
                self.writer.add_scalar(name, value, row["step"])

    def add_validation(self, validation: dict[str, Any]) -> None:
        scores = {f"iou/{name}": value for name, value in validation["iou"].items() if value is not None}
        self.add_row({"step": validation["step"], "miou": validation["miou"], **scores})

    def close(self) -> None:
        self.writer.close()
