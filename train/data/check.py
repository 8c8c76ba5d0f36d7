"""What `copt-data check` finds, as values and as text."""

from collections.abc import Mapping
from typing import Any

from copt_uda.cli import printable
from copt_uda.errors import UserError
from copt_uda.io.images import Range

from .dataset import notices, problems_of
from .framing import Typical, choose_framing, scale_lines
from .listing.catalogue import Catalogue
from .sampling.ranges import model_ranges
from .sampling.survey import Survey

ROLES = ("source", "target", "val")


def findings(catalogue: Catalogue, surveys: Mapping[str, Survey], ranges: dict[str, Range | None]) -> dict[str, Any]:
    """The texts are printable, as strict JSON readers refuse the bytes of a file name that is not UTF-8."""
    result: dict[str, Any] = {"source": {"images": 0}, "target": {"images": 0, "labelled": 0}, "val": {"images": 0}}
    for role, survey in surveys.items():
        split, entry = survey.split, result["target" if role == "labelled" else role]
        if role == "labelled":
            entry["labelled"] = len({sample.image for sample in split.samples})
        else:
            folders = dict.fromkeys(image_set.folder for image_set in split.sets) or [str(split.folder)]
            entry |= {"images": len(split.samples), "folder": printable(", ".join(folders))}
            if used := ranges[role] if survey.value_range() else next((s.range for s in split.sets if s.range), None):
                entry["range"] = used
        if split.labelled:
            entry["pixels"] = dict(zip(split.classes.names, survey.counts.sum(0).tolist(), strict=True))
    result["notices"] = list(map(printable, notices(surveys, ranges)))
    problems = problems_of(surveys.values())
    try:
        model_ranges(catalogue, surveys, ranges)
        if not problems:
            result["framing"], reason = choose_framing(catalogue, surveys, None)
            settings = Typical.of(surveys).settings(catalogue.config, result["framing"], None)
            settled = catalogue.config.model_copy(update=settings)
            result["scaling"] = list(map(printable, scale_lines(settled, surveys, reason)))
    except UserError as error:
        problems.append(str(error))
    result["problems"] = list(map(printable, problems))
    return result


def as_text(result: dict[str, Any]) -> str:
    lines = []
    for role in ROLES:
        entry = result[role]
        line = f"{role}: {entry['images']:,} images in {entry['folder']}" if "folder" in entry else f"{role}: none"
        if entry.get("labelled"):
            line += f", {entry['labelled']:,} with labels"
        if "range" in entry:
            line += ", scaled to 8 bits from {:g} (black) to {:g} (white)".format(*entry["range"])
        lines.append(line)
    lines += result.get("scaling", [])
    if labelled := {role: result[role]["pixels"] for role in ROLES if "pixels" in result[role]}:
        names = list(next(iter(labelled.values())))
        width = max(map(len, [*names, "class"]))
        lines += ["", "class".ljust(width) + "".join(f"{role:>9}" for role in labelled)]
        for name in names:
            shares = [pixels.get(name, 0) / max(sum(pixels.values()), 1) for pixels in labelled.values()]
            lines.append(name.ljust(width) + "".join(f"{share:9.2%}" for share in shares))
    return "\n".join([*lines, "", *(f"Note: {remark}" for remark in result["notices"])]).rstrip()
