"""Which range scales each role's 16-bit and floating-point images to bytes."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from copt_uda.errors import listing
from copt_uda.io.images import Range

from .survey import Survey

MISFIT_SHARE = 0.25
"""A range does not suit a set if it spoils this share of its images."""


def spoiled(levels: NDArray[np.float64], used: Range) -> NDArray[np.bool_]:
    """The images, by their `Survey.levels`, of which a tenth is well outside `used`, or that keep few grey levels."""
    black, low, high, white = levels.T
    width = used[1] - used[0]
    saturated = (high > used[1] + width / 20) | (low < used[0] - width / 20)
    return np.asarray((white > black) & (saturated | (white - black < width / 12)))


def _suits(survey: Survey, positions: list[int], used: Range) -> bool:
    levels = survey.levels[positions]
    return bool(spoiled(levels, used).sum() < MISFIT_SHARE * max((levels[:, 3] > levels[:, 0]).sum(), 1))


def separate_sets(survey: Survey) -> None:
    """Give a range of its own to each set that the first one's would spoil, such as 16-bit beside 12-bit scans."""
    first = None
    for image_set, positions in survey.split.sets.items():
        if not image_set.range and (own := survey.value_range(positions)):
            first = first or own
            if own != first and not _suits(survey, positions, first):
                image_set.range = own
                survey.split.notices.append(f"The images in {image_set.folder} have a range of their own, {_text(own)}.")


def val_range(val: Survey, stored: Range | None) -> Range | None:
    """The range that a model has `stored`, unless it would spoil the validation images. Then their own."""
    own = val.value_range()
    return stored if stored and (own is None or _suits(val, val.without_own_range(), stored)) else own


def choose_ranges(
    surveys: Mapping[str, Survey], stated: Range | None, source: Range | None, target: Range | None
) -> dict[str, Range | None]:
    """What the settings or the data file state, and otherwise what is measured. A model stores the target's."""
    measured = {role: survey.value_range() for role, survey in surveys.items()}
    image_sets = surveys["target"].split.sets if "target" in surveys else {}
    of_sets = None if measured.get("target") else next((each.range for each in image_sets if each.range), None)
    survey = measured.get("target") or measured.get("val") or measured.get("source")
    stored = target or of_sets or stated or survey
    val = target or stated or (val_range(surveys["val"], stored) if "val" in surveys else stored)
    return {"source": source or stated or measured.get("source"), "target": stored, "val": val}


def own_range_notice(target: Range, val: Range) -> str:
    return (
        f"The target's range, {_text(target)}, would leave the validation images black or white, so they are "
        f"scored with their own, {_text(val)}. If both are alike, state a `range`."
    )


def range_notices(surveys: Mapping[str, Survey], ranges: Mapping[str, Range | None]) -> list[str]:
    said = []
    val, target = ranges["val"], ranges["target"]
    if val and target and val != target and "val" in surveys and val == surveys["val"].value_range():
        said.append(own_range_notice(target, val))
    for role, used in ranges.items():
        if used and role in surveys:
            survey, positions = surveys[role], surveys[role].without_own_range()
            black, _, _, white = survey.levels[positions].T
            lost = (white > black) & (
                np.minimum(white, used[1]) - np.maximum(black, used[0]) < (used[1] - used[0]) / 32
            )
            if names := [survey.split.samples[positions[i]].image for i in np.flatnonzero(lost)]:
                said.append(
                    f"The {role}'s range, {_text(used)}, leaves few grey levels in {listing(names, 3)}. If they are of "
                    "another kind, list them as a set of their own."
                )
    return said


def _text(ends: Range) -> str:
    return "{:g} to {:g}".format(*ends)
