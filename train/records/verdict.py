"""Which model a run keeps. Without target labels only a collapse can be seen, so only that rejects the adapted one."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Literal, NamedTuple

from copt_uda.errors import listing
from copt_uda.io.images import Pixels

LEARNT = 20
"""The IoU on labelled training images, in percent, below which a model has not learnt a class."""
FEW_PIXELS = 100
"""A class with fewer labelled pixels in the check's images is too unsteady to judge by."""
MOST_FORGOTTEN = 5
"""The mIoU that adaptation may cost on the labelled images."""
UNKNOWN = "Accuracy on the target is unknown without labels there."


@dataclass(frozen=True)
class Evidence:
    """About one class. Pairs are before and after adaptation."""

    name: str
    iou: tuple[float, float] | None
    """On labelled training images. None if no label has the class."""
    share: tuple[float, float]
    """Of the target images' pixels."""
    labelled: float
    """The class's share of the labelled training pixels."""
    pixels: int
    """The labelled pixels that `iou` was measured on."""

    @property
    def vanished(self) -> bool:
        """It was found about as often as the labels hold it, and so was no stray guess."""
        before, after = self.share
        return before >= self.labelled / 2 and after < min(before, self.labelled) / 10


class Example(NamedTuple):
    name: str
    image: Pixels
    masks: dict[str, Pixels]
    """By title."""
    changed: float


@dataclass(frozen=True)
class Verdict:
    kept: Literal["adapted", "source"]
    reason: str
    evidence: Sequence[Evidence] = ()
    examples: Sequence[Example] = ()

    @property
    def not_learnt(self) -> list[str]:
        return [one.name for one in self.evidence if one.iou and one.iou[self.kept == "adapted"] < LEARNT]

    @property
    def warning(self) -> str:
        if not self.not_learnt:
            return ""
        return (
            f"The model has not learnt {listing(self.not_learnt, 20)}: it scores under {LEARNT} IoU on images that it "
            "was trained on. Check the labels with copt-data check, then try more --steps, or a larger data.size "
            "(for tiles, data.scale)."
        )


def collapse(evidence: Sequence[Evidence]) -> str | None:
    """How adaptation collapsed, if it did."""
    scores = {one.name: one.iou for one in evidence if one.iou and one.pixels >= FEW_PIXELS}
    fall = mean(before - after for before, after in scores.values()) if scores else 0
    if fall > MOST_FORGOTTEN:
        return f"Adaptation collapsed: on labelled training images, the mIoU fell by {fall:.0f} points."
    learnt = [one for one in evidence if one.name in scores and scores[one.name][0] >= LEARNT]
    if vanished := [one.name for one in learnt if one.vanished]:
        return f"Adaptation collapsed: {listing(vanished)} vanished from the target images."
    return None
