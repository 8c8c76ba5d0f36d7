"""The forms of a shift's data that the study's arms train on."""

import re
from pathlib import Path
from typing import Any

import yaml

from copt_uda.io.files import write_text
from copt_uda.train import make_config
from copt_uda.train.data.listing.catalogue import Catalogue
from copt_uda.train.data.listing.split import Split

REMOVED = ("tree", "traffic sign", "car")


def data_file(shift: str, form: str, repositories: Path, work: Path) -> Path:
    """The shift's file with no target labels (`unlabelled`), with `three`, or with `all`.

    In the form `fewer`, the source's labels lack the REMOVED classes.
    """
    text = Path(__file__).with_name(f"{shift}.yaml").read_text(encoding="utf-8")
    content = yaml.safe_load(re.sub(r"# (labels:)", r"\1", text) if form in ("three", "all") else text)
    for role in ("source", "target", "val"):
        sets = content[role] if isinstance(content[role], list) else [content[role]]
        content[role] = [
            s | {key: str(repositories / s[key]) for key in ("images", "labels") if key in s} for s in sets
        ]
    path = work / f"{shift}-{form}.yaml"
    if form == "three":
        content["target"] = _three_labelled(content["target"], data_file(shift, "all", repositories, work))
    if form == "fewer":
        kept = {value: name for value, name in enumerate(content["classes"]) if name not in REMOVED}
        content["source"] = [s | {"classes": kept, "ignore": "rest"} for s in content["source"]]
    write_text(path, yaml.safe_dump(content, sort_keys=False))
    return path


def with_points(unlabelled: Path, points: list[Path], path: Path, val: bool) -> Path:
    """The data file with each of these points files as labels of its target."""
    content = yaml.safe_load(unlabelled.read_bytes())
    content["target"] = [s | {"labels": str(file)} for file in points for s in content["target"]] or content["target"]
    write_text(path, yaml.safe_dump(content | ({} if val else {"val": []}), sort_keys=False))
    return path


def split_of(data_path: Path, role: str) -> Split:
    return Catalogue(make_config(data=data_path).data).split(role)


def _three_labelled(sets: list[dict[str, Any]], all_labelled: Path) -> list[dict[str, Any]]:
    """The images in the middle of each third of the target, in its order."""
    samples = split_of(all_labelled, "target").samples
    images = [Path(samples[len(samples) * sixth // 6].image) for sixth in (1, 3, 5)]
    labelled = [s | {"include": [image.name]} for image in images for s in sets if Path(s["images"]) in image.parents]
    return [{key: value for key, value in s.items() if key != "labels"} for s in sets] + labelled
