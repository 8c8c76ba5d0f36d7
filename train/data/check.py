"""What `copt-data check` finds, as values and as text."""

from typing import Any

from copt_uda.errors import UserError
from copt_uda.io.images import Range

from .catalogue import Catalogue, Role
from .dataset import remarks, survey_role
from .survey import Survey

ROLES: tuple[Role, ...] = ("source", "target", "val")


def survey_all(catalogue: Catalogue) -> dict[str, Survey]:
    """Every split, with every image decoded to its end."""
    surveys: dict[str, Survey] = {
        role: found for role in ROLES if (found := survey_role(catalogue, role, decode_images=True))
    }
    if "source" not in surveys:
        raise UserError(
            f"{catalogue.config.file} has no `source` entry. Add `source: {{images: FOLDER, labels: FOLDER}}`."
        )
    return surveys


def findings(surveys: dict[str, Survey], deep_range: Range | None) -> dict[str, Any]:
    result: dict[str, Any] = {role: {"images": 0} for role in ROLES}
    for role, found in surveys.items():
        split = found.split
        result[role] = {"images": len(split.samples), "folder": str(split.folder)}
        if split.labelled:
            result[role]["pixels"] = dict(zip(split.classes.names, found.counts.sum(0).tolist(), strict=True))
        if measured := found.deep_range():
            result[role]["range"] = deep_range or measured
    result["notices"] = [remark for role, found in surveys.items() for remark in remarks(role, found)]
    result["problems"] = list(dict.fromkeys(problem for found in surveys.values() for problem in found.problems))
    return result


def as_text(result: dict[str, Any]) -> str:
    lines = []
    for role in ROLES:
        entry = result[role]
        depth = ", deep ones scaled from {:g} to {:g}".format(*entry["range"]) if "range" in entry else ""
        lines.append(
            f"{role}: {entry['images']:,} images in {entry['folder']}{depth}" if "folder" in entry else f"{role}: none"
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
