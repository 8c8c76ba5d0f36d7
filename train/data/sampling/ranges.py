"""Measuring the ranges that scale each role's 16-bit and floating-point images to bytes."""

from collections.abc import Mapping

from copt_uda.errors import UserError, listing
from copt_uda.io.depth import ModelRanges, Range, range_text, spoils

from ..listing.catalogue import Catalogue
from .survey import Survey

MISFIT_SHARE = 0.25
"""A range does not suit a set if it spoils this share of its images."""


def _spoiled(survey: Survey, positions: list[int], *ranges: Range) -> list[str]:
    """The images that each of the ranges spoils."""
    levels = survey.levels.tolist()
    return [survey.split.samples[i].image for i in positions if all(spoils(used, levels[i]) for used in ranges)]


def _suits(survey: Survey, positions: list[int], used: Range) -> bool:
    black, _, _, white = survey.levels[positions].T
    return len(_spoiled(survey, positions, used)) < MISFIT_SHARE * max(int((white > black).sum()), 1)


def separate_sets(survey: Survey) -> None:
    """Give a range of its own to each set that the first one's would spoil, such as 16-bit beside 12-bit scans."""
    first = None
    for image_set, positions in survey.split.sets.items():
        if not image_set.range and (own := survey.value_range(positions)):
            first = first or own
            if own != first and not _suits(survey, positions, first):
                image_set.range = own
                survey.split.notices.append(f"{image_set.folder} has a range of its own, {range_text(own)}.")


def choose_ranges(
    surveys: Mapping[str, Survey], stated: Range | None, source: Range | None, target: Range | None
) -> dict[str, Range | None]:
    """What the settings or the data file state, and otherwise what is measured."""
    measured = {role: survey.value_range() for role, survey in surveys.items()}
    image_sets = surveys["target"].split.sets if "target" in surveys else {}
    of_sets = None if measured.get("target") else next((each.range for each in image_sets if each.range), None)
    of_target = target or of_sets or stated or measured.get("target") or measured.get("val") or measured.get("source")
    val, of_val = surveys.get("val"), target or stated or of_target
    if val and of_val and not (target or stated) and not _suits(val, val.without_own_range(), of_val):
        of_val = measured["val"]
    return {"source": source or stated or measured.get("source"), "target": of_target, "val": of_val}


def model_ranges(catalogue: Catalogue, surveys: Mapping[str, Survey], ranges: dict[str, Range | None]) -> ModelRanges:
    """Those of the target and validation sets. Validation images that prediction would refuse are refused now."""
    of_sets = [each.range for role in ("target", "val") if role in surveys for each in surveys[role].split.sets]
    known = tuple(dict.fromkeys(filter(None, (ranges["target"], *of_sets, ranges["val"]))))
    listed = [*catalogue.file.target, *catalogue.file.val] if catalogue.file else []
    stated = bool(catalogue.range or catalogue.config.target_range or any(one.range for one in listed))
    val = surveys.get("val")
    if val and known and not stated and (names := _spoiled(val, list(range(len(val.levels))), *known)):
        raise UserError(
            f"The measured range, {range_text(known[0])}, would leave {listing(names, 3)} nearly blank or saturated. "
            "List another camera's images as a set of their own. If these are meant to be so, give the target "
            f'`range: {list(known[0])}`, or pass --set "data.target_range={list(known[0])}".'
        )
    return ModelRanges(known, stated)


def range_notices(surveys: Mapping[str, Survey], ranges: Mapping[str, Range | None]) -> list[str]:
    said = []
    for role, used in ranges.items():
        survey = surveys.get(role)
        if survey and used and role == "val" and used != ranges["target"] and used == survey.value_range():
            said.append(f"The validation images have their own range, {range_text(used)}, which the model keeps too.")
        if survey and used and (names := _spoiled(survey, survey.without_own_range(), used)):
            said.append(
                f"The {role}'s range, {range_text(used)}, leaves {listing(names, 3)} nearly blank or saturated. If "
                "they are another camera's, list them as a set of their own."
            )
    return said
