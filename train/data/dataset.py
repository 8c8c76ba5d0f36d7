"""A run's data, surveyed and checked."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from copt_uda.classes import ClassSet
from copt_uda.errors import UserError, listing
from copt_uda.io.images import Range

from ..config.schema import Config
from .catalogue import Catalogue, Role
from .split import Split
from .survey import Survey, survey

PROBLEMS_SHOWN = 10


@dataclass
class Data:
    source: Survey
    target: Survey | None
    val: Survey | None
    distance_classes: list[str]
    range: Range | None

    @property
    def classes(self) -> ClassSet:
        return self.source.split.classes

    def splits(self, config: Config) -> dict[str, Split]:
        """Those that a run with `config` uses, by role."""
        surveys = {"source": self.source, "target": self.target if config.uses_teacher else None, "val": self.val}
        return {role: found.split for role, found in surveys.items() if found}


def survey_role(catalogue: Catalogue, role: Role, *, decode_images: bool = False) -> Survey | None:
    split = catalogue.split(role)
    if split is None:
        return None
    found = survey(split, decode_images=decode_images)
    if split.labelled and not found.problems and not found.counts.any():
        found.problems.append(
            f"Every pixel of every {role} label, such as {split.samples[0].label}, is ignored. "
            "Check that these are the label files, and that their values are those of the classes."
        )
    return found


def load_data(catalogue: Catalogue, needs_target: bool) -> Data:
    source, val = survey_role(catalogue, "source"), survey_role(catalogue, "val")
    target = survey_role(catalogue, "target")
    if not needs_target and target and target.problems:
        target = None
    if source is None or (needs_target and target is None):
        role, where = "target" if source else "source", catalogue.config.file
        raise UserError(
            f"{where} has no `{role}` entry." if where else f"No {role} data is named. Pass --data FILE.yaml."
        )
    refuse_problems([source, target, val])
    if val and val.split.classes != source.split.classes:
        raise UserError(f"{source.split.name} and {val.split.name} have different classes. Change data.val.")
    return Data(source, target, val, catalogue.distance_classes(source.split), catalogue.range)


def refuse_problems(surveys: Iterable[Survey | None]) -> None:
    problems = list(dict.fromkeys(problem for found in surveys if found for problem in found.problems))
    if problems:
        rest = len(problems) - PROBLEMS_SHOWN
        more = [f"… and {rest} more, which copt-data check lists."] if rest > 0 else []
        raise UserError("\n  ".join(["The data cannot be used:", *problems[:PROBLEMS_SHOWN], *more]))


def remarks(role: str, found: Survey) -> list[str]:
    """What a user should know about a split that can be used all the same."""
    split, said = found.split, []
    if split.official_size and 0 < len(split.samples) < split.official_size:
        said.append(f"{split.name} has {len(split.samples):,} of its {split.official_size:,} images.")
    if split.labelled:
        counts = found.counts
        if absent := [split.classes.names[row] for row in np.flatnonzero(counts.sum(0) == 0)]:
            said.append(f"These classes never occur in the {role} labels: {listing(absent, 20)}.")
        if not found.problems and (blank := [split.samples[i].label for i in np.flatnonzero(counts.sum(1) == 0)]):
            said.append(f"Every pixel is ignored in {listing(blank, 3)}.")
    return said
