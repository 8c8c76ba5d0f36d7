"""Whether adaptation did harm, judged with no target labels, by comparing the model before it and after."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean
from typing import Literal, NamedTuple

from copt_uda.errors import listing
from copt_uda.io.images import Pixels

LEARNT = 20
"""The IoU on labelled training images, in percent, below which a model has not learnt a class."""
SEEN = 5e-4
"""The share of the target's pixels in which a model must be sure of a class, for its loss to mean anything."""
LOST = 0.5
"""A class is lost if it keeps under this share of those pixels."""
AGREEMENT = 0.8
"""The least share of them that classes must keep on average."""
WORN = 0.6
"""A class that keeps less than AGREEMENT must keep this share of its whole area, or else its share of the labels."""
FORGOTTEN = 5
"""The most mIoU that adaptation may cost on the labelled images."""


@dataclass(frozen=True)
class Evidence:
    """About one class. Pairs are before and after adaptation."""

    name: str
    iou: tuple[float, float] | None
    """On labelled training images. None if no label has the class."""
    share: tuple[float, float]
    """Of the target images' pixels."""
    sure: float
    """The share of the target's pixels in which the source model was sure of the class."""
    agreement: float | None
    """The share of those that the adapted model still gives to it."""
    labelled: float
    """The class's share of the labelled training pixels."""


class Example(NamedTuple):
    name: str
    image: Pixels
    masks: list[Pixels]
    changed: float


@dataclass(frozen=True)
class Verdict:
    kept: Literal["adapted", "source"]
    reason: str
    not_learnt: list[str] = field(default_factory=list)
    evidence: Sequence[Evidence] = ()
    examples: Sequence[Example] = ()

    @property
    def warning(self) -> str:
        if not self.not_learnt:
            return ""
        return (
            f"The model has not learnt {listing(self.not_learnt, 20)}: it scores under {LEARNT} IoU on images that it "
            "was trained on. Check the masks with copt-data check, then try more --steps or a larger data.size."
        )


def not_learnt(evidence: Sequence[Evidence], adapted: bool) -> list[str]:
    return [e.name for e in evidence if e.iou and e.iou[adapted] < LEARNT]


def judge(evidence: Sequence[Evidence], examples: Sequence[Example] = ()) -> Verdict:
    def keep(model: Literal["adapted", "source"], reason: str) -> Verdict:
        return Verdict(model, reason, not_learnt(evidence, model == "adapted"), evidence, examples)

    before, after = (mean([e.iou[which] for e in evidence if e.iou] or [0]) for which in range(2))
    learnt = [e for e in evidence if e.iou and e.iou[0] >= LEARNT]
    if after < before - FORGOTTEN:
        return keep("source", f"Adaptation lowered the score on labelled images from {before:.0f} to {after:.0f}.")
    if forgotten := [e.name for e in learnt if e.iou and e.iou[1] < LOST * e.iou[0] and after < before]:
        return keep("source", f"Adaptation lost {listing(forgotten)} even on labelled images.")
    agreements = {e.name: e.agreement for e in learnt if e.sure >= SEEN and e.agreement is not None}
    if lost := [f"{name} ({kept:.0%} left)" for name, kept in agreements.items() if kept < LOST]:
        return keep("source", f"Adaptation lost {listing(lost)} where the source model was sure, on target images.")
    # A class may shrink a lot where it was only guessed at, or found far more often than the labels hold it.
    shrunk = [e.name for e in learnt if e.share[1] < min(WORN * e.share[0], e.labelled)]
    if worn := [name for name in shrunk if agreements.get(name, 1) < AGREEMENT]:
        return keep("source", f"Adaptation wore away much of {listing(worn)} on target images, sure pixels too.")
    if len(agreements) < 2:
        return keep(
            "adapted",
            "The check cannot tell whether adaptation did harm: before it, the model was sure of fewer than two "
            "classes in the target images. Look at its predictions.",
        )
    agreement = mean(agreements.values())
    if agreement < AGREEMENT:
        return keep("source", f"Adaptation overturned {1 - agreement:.0%} of what the source model was sure of.")
    return keep(
        "adapted",
        f"No sign of harm: no class was lost, {agreement:.0%} of what the source model was sure of on target images "
        f"stands, and the score on labelled images went from {before:.0f} to {after:.0f}.",
    )
