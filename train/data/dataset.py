"""A run's data, surveyed and checked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from copt_uda.classes import ClassSet
from copt_uda.errors import UserError, listing
from copt_uda.io.depth import ModelRanges, Range

from .framing import Typical
from .listing.catalogue import Catalogue
from .listing.sets import Role
from .problems import Problem, messages
from .sampling.agreement import disagreements, ignore_slivers, shared_images
from .sampling.ranges import choose_ranges, model_ranges, range_notices, separate_sets
from .sampling.survey import Survey, survey

ROLES: tuple[Role, ...] = ("source", "target", "labelled", "val")
PROBLEMS_SHOWN = 10


@dataclass
class Data:
    source: Survey | None
    """A run that starts from a model needs none, if its target has labels."""
    target: Survey | None
    """All target images, without labels."""
    labelled: Survey | None
    """Those of them that have labels."""
    val: Survey | None
    distance_classes: list[str]
    range: Range | None
    """What the data file states."""
    ranges: dict[str, Range | None]
    """What the images of source, target and val are read with."""
    model_ranges: ModelRanges
    flip: bool

    @property
    def classes(self) -> ClassSet:
        return self.taught[0].split.classes

    @property
    def taught(self) -> list[Survey]:
        """The roles whose labels are trained on."""
        return [surveyed for surveyed in (self.source, self.labelled) if surveyed]

    @property
    def surveys(self) -> dict[str, Survey]:
        return {role: surveyed for role in ROLES if (surveyed := getattr(self, role))}

    @cached_property
    def typical(self) -> Typical:
        return Typical.of(self.surveys)

    @property
    def bands(self) -> Sequence[int] | None:
        """What a model stores for prediction."""
        samples = (self.target or self.val or self.taught[0]).split.samples
        return next((sample.image_set.bands for sample in samples if sample.image_set.bands), None)

    @property
    def notices(self) -> list[str]:
        return notices(self.surveys, self.ranges)


def survey_role(catalogue: Catalogue, role: Role, *, decode_images: bool = False) -> Survey | None:
    split = catalogue.split(role)
    if split is None:
        return None
    surveyed = survey(split, decode_images=decode_images)
    if ignore_slivers(surveyed):
        surveyed = survey(split, decode_images=decode_images)
    if not catalogue.range:
        separate_sets(surveyed)
    faults = list(disagreements(surveyed)) if split.labelled else []
    if role == "val" and len({one.points and one.points.weights is None for one in split.samples}) > 1:
        faults.append("`val` mixes masks, points with weights and points without, which no score can join. Keep one.")
    if role == "target" and len({tuple(image_set.bands) for image_set in split.sets if image_set.bands}) > 1:
        faults.append(
            "The target's sets have different `bands`, and a model predicts with one choice of them. "
            "Train a model for each, or save the images with one order of bands."
        )
    if split.samples and not surveyed.problems and not surveyed.areas.any():
        faults.append(f"Every pixel of {listing([one.image for one in split.samples], 3)} is no-data. Check the files.")
    present = [split.classes.names[index] for index in np.flatnonzero(surveyed.counts.any(0))]
    if split.labelled and not (faults or surveyed.problems) and len(present) < (2 if role == "source" else 1):
        state = f"{present[0]} or ignored, and training needs two classes" if present else "ignored"
        faults.append(
            f"Every pixel of every {'target' if role == 'labelled' else role} label, such as {split.samples[0].label}, "
            f"is {state}. Check that these are the label files, and that their values are those of the classes."
        )
    surveyed.problems += map(Problem, faults)
    return surveyed


def survey_roles(catalogue: Catalogue, *, decode_images: bool = False) -> dict[str, Survey]:
    surveys: dict[str, Survey] = {}
    for role in ROLES:
        if surveyed := survey_role(catalogue, role, decode_images=decode_images):
            surveys[role] = surveyed
    if not surveys.keys() & {"source", "labelled"}:
        raise _no_role(catalogue, "source")
    if "labelled" in surveys:  # an image has one range, labelled or not
        image_sets = {sample.image: sample.image_set for sample in surveys["target"].split.samples}
        for sample in surveys["labelled"].split.samples:
            sample.image_set.range = image_sets.get(sample.image, sample.image_set).range
    return surveys


def _no_role(catalogue: Catalogue, role: Role) -> UserError:
    if catalogue.file:
        labels = ", labels: FOLDER" if role == "source" else ""
        return UserError(f"{catalogue.path} has no `{role}` entry. Add `{role}: {{images: FOLDER{labels}}}`.")
    return UserError(f"No {role} data is named. Pass --data FILE.yaml.")


def ranges_of(catalogue: Catalogue, surveys: Mapping[str, Survey]) -> dict[str, Range | None]:
    return choose_ranges(surveys, catalogue.range, catalogue.config.source_range, catalogue.config.target_range)


def load_data(catalogue: Catalogue, needs_target: bool, needs_source: bool = True) -> Data:
    surveys = survey_roles(catalogue)
    if needs_source and "source" not in surveys:
        raise UserError(f"{_no_role(catalogue, 'source')} Or correct a model with the target's labels: --init MODEL.")
    if not needs_target and "labelled" not in surveys and "target" in surveys and surveys["target"].problems:
        del surveys["target"]
    source, target, labelled, val = map(surveys.get, ROLES)
    if needs_target and target is None:
        raise _no_role(catalogue, "target")
    refuse_problems(surveys.values())
    if val and source and val.split.classes != source.split.classes:
        raise UserError(f"{source.split.name} and {val.split.name} have different classes. Change data.val.")
    objects, ranges = catalogue.distance_classes((source or surveys["labelled"]).split), ranges_of(catalogue, surveys)
    kept = model_ranges(catalogue, surveys, ranges)
    return Data(source, target, labelled, val, objects, catalogue.range, ranges, kept, catalogue.flip)


def problems_of(surveys: Iterable[Survey]) -> list[str]:
    return messages(problem for surveyed in surveys for problem in surveyed.problems)


def refuse_problems(surveys: Iterable[Survey]) -> None:
    if problems := problems_of(surveys):
        rest = len(problems) - PROBLEMS_SHOWN
        more = [f"… and {rest} more, which copt-data check lists."] if rest > 0 else []
        raise UserError("\n  ".join(["The data cannot be used:", *problems[:PROBLEMS_SHOWN], *more]))


def notices(surveys: Mapping[str, Survey], ranges: Mapping[str, Range | None]) -> list[str]:
    """What a user should know about data that can be used all the same."""
    said = [remark for role, surveyed in surveys.items() for remark in remarks(role, surveyed)]
    if (labelled := surveys.get("labelled")) and labelled.split.samples:
        count, total = len({sample.image for sample in labelled.split.samples}), len(surveys["target"].split.samples)
        said.append(f"{count:,} of the {total:,} target images have labels, and are trained on with them.")
    for role, name in (("source", "source"), ("labelled", "labelled target")):
        val, trained = surveys.get("val"), surveys.get(role)
        if val and trained and not val.problems + trained.problems and (shared := shared_images(val, trained)):
            said.append(
                f"{len(shared):,} of the {len(val.split.samples):,} validation images are among the {name} images "
                f"({listing(shared, 3)}). They are trained on with their labels, so the scores will be too high."
            )
    return list(dict.fromkeys([*said, *range_notices(surveys, ranges)]))


def remarks(role: str, surveyed: Survey) -> list[str]:
    """The notices about one split."""
    split, said = surveyed.split, list(surveyed.split.notices)
    if split.official_size and 0 < len(split.samples) < split.official_size:
        said.append(f"{split.name} has {len(split.samples):,} of its {split.official_size:,} images.")
    if split.labelled and not surveyed.problems:
        counts, role = surveyed.counts, "target" if role == "labelled" else role
        if absent := [split.classes.names[index] for index in np.flatnonzero(counts.sum(0) == 0)]:
            said.append(f"These classes never occur in the {role} labels: {listing(absent, 20)}.")
        if blank := [split.samples[i].label for i in np.flatnonzero(counts.sum(1) == 0)]:
            said.append(f"Every pixel is ignored in {listing(blank, 3)}.")
    return said
