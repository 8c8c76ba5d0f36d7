"""A run is a list of phases, and a phase is its passes, its teacher and its schedule."""

from dataclasses import dataclass

from ..config.plan import Plan
from .passes import Labelled, Masked, Mixed, Pass
from .teachers import Mirrored, Teacher


@dataclass(frozen=True)
class Phase:
    steps: range
    """The learning rates warm up and fall to 0 within these, so that each phase ends with a finished model."""
    passes: list[Pass]
    teacher: Teacher | None = None
    rate: float = 1.0
    """The share of the learning rates that the schedule starts from."""


def phases_of(plan: Plan, labelled: Labelled, teacher: Teacher | None) -> list[Phase]:
    """The opening phase on labelled images alone, then self-training. A run may have only one of them."""
    if teacher is None:
        return [Phase(range(plan.steps), [labelled])]
    passes: list[Pass] = [labelled]
    if plan.uses_mix:
        passes.append(Mixed(plan, labelled.student, plan.mix.weight))
    if plan.uses_masking:
        passes.append(Masked(plan, labelled.student, plan.masking.weight))
    if plan.teacher.mirror and plan.data.flip:
        teacher = Mirrored(teacher)
    if not plan.opening_steps:
        return [Phase(range(plan.steps), passes, teacher)]
    return [
        Phase(range(plan.opening_steps), [labelled]),
        Phase(range(plan.opening_steps, plan.steps), passes, teacher, plan.optimizer.restart),
    ]
