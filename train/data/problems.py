"""What is wrong with the data, told once for each cause."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from copt_uda.errors import UserError, listing

from .labels.encoding import UnknownLabelError
from .listing.split import Sample

_VALUES = re.compile(r"(?:(?:#[0-9a-f]{6}|-?\d[\d.e+-]*|(?<= )'[^']*')(?:, ?| and | more)*)+")


class Problem(NamedTuple):
    message: str
    cause: str = ""
    """The message less its file's names and values."""
    file: str = ""
    unknown_labels: tuple[str, ...] = ()

    @classmethod
    def in_sample(cls, sample: Sample, error: UserError) -> "Problem":
        message, image, label = str(error), Path(sample.image), Path(sample.label or sample.image)
        cause = message.replace(str(label), "").replace(str(image), "").replace(image.name, "")
        file = label if str(label) in message and label != sample.image_set.labels else image
        unknown = error.labels if isinstance(error, UnknownLabelError) else []
        return cls(message, _VALUES.sub("", cause), str(file), tuple(unknown))


def messages(problems: Iterable[Problem]) -> list[str]:
    by_cause: dict[str, list[Problem]] = {}
    for problem in problems:
        by_cause.setdefault(problem.cause or problem.message, []).append(problem)
    told = []
    for first, *others in by_cause.values():
        message = first.message
        if files := list(dict.fromkeys(other.file for other in others if other.file != first.file)):
            message += f"\n    {len(files) + 1:,} files have this fault. The others: {listing(files, 3)}."
        if more := {label for other in others for label in other.unknown_labels} - set(first.unknown_labels):
            message += f" They also hold the unknown {listing(sorted(more), 30)}."
        told.append(message)
    return told
