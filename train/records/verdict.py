"""Whether adaptation did harm, judged with no target labels, by comparing the model before it and after."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean
from typing import Literal, NamedTuple

from copt_uda.errors import listing
from copt_uda.io.images import Pixels

LEARNT = 20
"""The IoU on labelled training images, in percent, below which a model has not learnt a class."""
FEW = 100
"""The IoU of a class with fewer labelled pixels in the check's images is too unsteady to judge by."""
SEEN = 5e-4
"""The share of the target's pixels in which a model must be sure of a class, for its loss to mean anything."""
LOST = 0.5
"""A class is lost if it keeps under this share of those pixels."""
AGREEMENT = 0.8
"""The least share of them that classes must keep on average."""
WORN = 0.6
"""A class that keeps less than AGREEMENT must keep this share of its whole area, or else its share of the labels."""
VANISHED = 0.1
"""A class has vanished if its area falls below this share of both what it was, and what the labels hold."""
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
    pixels: int
    """The labelled pixels that `iou` was measured on."""
    taken: float
    """The share of the target's pixels that adaptation gave to it, where the source model was sure of another class."""

    @property
    def vanished(self) -> bool:
        """Sure or not, a class that was found about as often as the labels hold it was no stray guess."""
        before, after = self.share
        return before >= max(SEEN, self.labelled / 2) and after < VANISHED * min(before, self.labelled)

    @property
    def shrunk(self) -> bool:
        """A class that is still commoner than in the labels may just have lost false finds."""
        return self.share[1] < min(WORN * self.share[0], self.labelled)

    @property
    def flooded(self) -> bool:
        """The reverse of wearing away. A class may grow to its share of the labels, or into pixels that were unsure."""
        before, after = self.share
        return WORN * after > max(before, self.labelled) and self.taken > max(SEEN, (1 - AGREEMENT) * after)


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
    alarming: bool = False
    """Whether the check found harm, or could not rule it out."""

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
    def keep(model: Literal["adapted", "source"], reason: str, alarming: bool = True) -> Verdict:
        return Verdict(model, reason, not_learnt(evidence, model == "adapted"), evidence, examples, alarming)

    measured = {e.name: e.iou for e in evidence if e.iou and e.pixels >= FEW}
    before, after = (mean([iou[which] for iou in measured.values()] or [0]) for which in range(2))
    learnt = [e for e in evidence if e.name in measured and measured[e.name][0] >= LEARNT]
    agreements = {e.name: e.agreement for e in learnt if e.sure >= SEEN and e.agreement is not None}
    if harm := _harm_on_labelled(learnt, before, after) or _harm_on_target(learnt, agreements):
        return keep("source", harm)
    if len(agreements) < 2:
        return keep(
            "adapted",
            "The check cannot tell whether adaptation did harm: before it, the model was sure of fewer than two "
            "classes in the target images. Look at its predictions.",
        )
    figures = (
        f"{mean(agreements.values()):.0%} of what the source model was sure of on target images stands, and the score "
        f"on labelled images went from {before:.0f} to {after:.0f}."
    )
    if doubtful := [e.name for e in learnt if e.shrunk and e.share[0] >= SEEN and e.name not in agreements]:
        return keep(
            "adapted",
            f"The check cannot tell about {listing(doubtful)}, which shrank on target images where the source model "
            f"was unsure. Look at its predictions. Otherwise {figures}",
        )
    return keep("adapted", f"No sign of harm: {figures}", alarming=False)


def _harm_on_labelled(learnt: Sequence[Evidence], before: float, after: float) -> str | None:
    if after < before - FORGOTTEN:
        return f"Adaptation lowered the score on labelled images from {before:.0f} to {after:.0f}."
    if forgotten := [e.name for e in learnt if e.iou and e.iou[1] < LOST * e.iou[0] and after < before]:
        return f"Adaptation lost {listing(forgotten)} even on labelled images."
    return None


def _harm_on_target(learnt: Sequence[Evidence], agreements: dict[str, float]) -> str | None:
    if lost := [f"{name} ({kept:.0%} left)" for name, kept in agreements.items() if kept < LOST]:
        return f"Adaptation lost {listing(lost)} where the source model was sure, on target images."
    if vanished := [e.name for e in learnt if e.vanished]:
        return f"Adaptation made {listing(vanished)} all but vanish from target images."
    if worn := [e.name for e in learnt if e.shrunk and agreements.get(e.name, 1) < AGREEMENT]:
        return f"Adaptation wore away much of {listing(worn)} on target images, sure pixels too."
    if flooded := [f"{e.name} ({e.share[0]:.1%} to {e.share[1]:.1%})" for e in learnt if e.flooded]:
        return f"Adaptation flooded target images with {listing(flooded)}, where the source model was sure of others."
    if len(agreements) > 1 and (agreement := mean(agreements.values())) < AGREEMENT:
        return f"Adaptation overturned {1 - agreement:.0%} of what the source model was sure of."
    return None
