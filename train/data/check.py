"""What `copt-data check` finds, as values and as text."""

from collections.abc import Mapping
from typing import Any

from copt_uda.errors import UserError
from copt_uda.io.images import Range

from .dataset import notices, survey_roles
from .listing.catalogue import Catalogue
from .sampling.survey import Survey

ROLES = ("source", "target", "val")


def survey_all(catalogue: Catalogue) -> dict[str, Survey]:
    """Every split, with every image decoded to its end."""
    surveys = survey_roles(catalogue, decode_images=True)
    if "source" not in surveys:
        raise UserError(
            f"{catalogue.config.file} has no `source` entry. Add `source: {{images: FOLDER, labels: FOLDER}}`."
        )
    return surveys


def findings(surveys: Mapping[str, Survey], ranges: Mapping[str, Range | None]) -> dict[str, Any]:
    result: dict[str, Any] = {role: {"images": 0} for role in ROLES}
    result["target"]["labelled"] = 0
    for role, found in surveys.items():
        split, entry = found.split, result["target" if role == "labelled" else role]
        if role == "labelled":
            entry["labelled"] = len({sample.image for sample in split.samples})
        else:
            folders = [image_set.folder for image_set in split.sets if image_set.folder] or [str(split.folder)]
            entry |= {"images": len(split.samples), "folder": ", ".join(dict.fromkeys(folders))}
            if used := ranges[role] if found.value_range() else next((r.range for r in split.sets if r.range), None):
                entry["range"] = used
        if split.labelled:
            entry["pixels"] = dict(zip(split.classes.names, found.counts.sum(0).tolist(), strict=True))
    result["notices"] = notices(surveys, ranges)
    result["problems"] = list(dict.fromkeys(problem for found in surveys.values() for problem in found.problems))
    return result


def as_text(result: dict[str, Any]) -> str:
    lines = []
    for role in ROLES:
        entry = result[role]
        more = f", {entry['labelled']:,} with labels" if entry.get("labelled") else ""
        more += (
            ", scaled to 8 bits from {:g} (black) to {:g} (white)".format(*entry["range"]) if "range" in entry else ""
        )
        lines.append(
            f"{role}: {entry['images']:,} images in {entry['folder']}{more}" if "folder" in entry else f"{role}: none"
        )
    if labelled := {role: result[role]["pixels"] for role in ROLES if "pixels" in result[role]}:
        names = list(next(iter(labelled.values())))
        width = max(map(len, [*names, "class"]))
        totals = {role: max(sum(pixels.values()), 1) for role, pixels in labelled.items()}
        lines += ["", f"{'class':<{width}}" + "".join(f"{role:>9}" for role in labelled)]
        lines += [
            f"{name:<{width}}"
            + "".join(f"{pixels.get(name, 0) / totals[role]:9.2%}" for role, pixels in labelled.items())
            for name in names
        ]
    return "\n".join([*lines, "", *(f"Note: {remark}" for remark in result["notices"])]).rstrip()
