"""What a run has measured so far. It is part of each checkpoint, so a resumed log has every row once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..data.sampling.batch import PADDING, Batch
from ..method.processes import Processes
from ..method.step import AdaptationStep, Outcome

LOSS, SHARE = "loss/", "share/"
"""Column prefixes: a loss term, and a class's share of the pseudo-labels."""


@dataclass
class History:
    rows: list[dict[str, float]] = field(default_factory=list)
    validations: list[dict[str, Any]] = field(default_factory=list)
    confusion: list[list[float]] | None = None
    """Of the latest validation."""
    seconds: float = 0.0

    def column(self, name: str) -> list[float]:
        return [row[name] for row in self.rows]

    def columns(self, prefix: str) -> dict[str, list[float]]:
        names = [name for name in (self.rows[0] if self.rows else ()) if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.column(name) for name in names}


class Meter:
    """Sums each step's measurements on the device, to be read once for each row of the log."""

    def __init__(self, step: AdaptationStep, classes: Sequence[str], processes: Processes):
        self.plan, self.classes, self.processes = step.plan, classes, processes
        self.terms: list[str] = []
        for phase in step.phases:
            for one_pass in phase.passes:
                self.terms += [name for name in one_pass.terms() if name not in self.terms]
        self.sums: Tensor | None = None
        self.steps = 0

    def add(self, batch: Batch, outcome: Outcome) -> None:
        """Before self-training starts, its terms and measures are 0."""
        zero = batch.images.source.new_zeros((), dtype=torch.float32)
        values = torch.stack([outcome.losses.get(name, zero) for name in self.terms])
        parts = [values.sum()[None], values]
        if outcome.pseudo:
            labels, inside = outcome.pseudo.labels[:, ::4, ::4], batch.images.target_pixels[:, ::4, ::4] != PADDING
            class_indices = torch.arange(len(self.classes), device=labels.device)[:, None, None, None]
            counts = ((labels == class_indices) & inside).sum((1, 2, 3))
            parts += [outcome.pseudo.quality[None], counts / inside.sum().clamp_min(1)]
        elif self.plan.uses_teacher:
            parts.append(zero.expand(1 + len(self.classes)))
        measured = torch.cat(parts).double()
        self.sums = measured if self.sums is None else self.sums + measured
        self.steps += 1

    def take_means(self, done: int) -> dict[str, float]:
        """The means since the last call, over all processes. The pseudo-labels' are over the steps that had any."""
        state = self.state_dict()
        self.sums, self.steps = None, 0
        sums, adapted = state["sums"].tolist(), max(min(state["steps"], done - self.plan.opening_steps), 1)
        pseudo = ["confident", *(SHARE + name for name in self.classes)] if self.plan.uses_teacher else []
        losses = ["loss", *(LOSS + name for name in self.terms)]
        steps = dict.fromkeys(losses, state["steps"]) | dict.fromkeys(pseudo, adapted)
        return {name: total / count for (name, count), total in zip(steps.items(), sums, strict=True)}

    def state_dict(self) -> dict[str, Any]:
        sums = None if self.sums is None else self.processes.sum(self.sums) / self.processes.count
        return {"sums": sums, "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.sums = None if state["sums"] is None else state["sums"].to(self.processes.device)
        self.steps = state["steps"]
