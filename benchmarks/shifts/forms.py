"""The forms of a shift's data that the study's arms train on."""

import re
from pathlib import Path
from typing import Any

import yaml
from PIL import Image

from copt_uda.io.files import write_text
from copt_uda.train import make_config
from copt_uda.train.data.dataset import load_data
from copt_uda.train.data.listing.catalogue import Catalogue
from copt_uda.train.data.listing.split import Split

REMOVED = ("tree", "traffic sign", "car")


def data_file(shift: str, form: str, repositories: Path, work: Path) -> Path:
    """The shift's file with no target labels (`unlabelled`), with `three`, or with `all`.

    In the form `fewer`, the source's labels lack the REMOVED classes. In `text`, the source is the target's images,
    with the masks that `copt-label` is to write into `masks_folder`.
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
    if form == "text":
        masks = str(masks_folder(path))
        content["source"] = [
            {key: s[key] for key in ("images", "include")} | {"labels": masks} for s in content["target"]
        ]
    write_text(path, yaml.safe_dump(content, sort_keys=False))
    return path


def masks_folder(data_path: Path) -> Path:
    return data_path.with_suffix("")


def split_of(data_path: Path, role: str) -> Split:
    return Catalogue(make_config(data=data_path).data).split(role)


def _three_labelled(sets: list[dict[str, Any]], all_labelled: Path) -> list[dict[str, Any]]:
    """The images in the middle of each third of the target, in its order."""
    samples = split_of(all_labelled, "target").samples
    images = [Path(samples[len(samples) * sixth // 6].image) for sixth in (1, 3, 5)]
    labelled = [s | {"include": [image.name]} for image in images for s in sets if Path(s["images"]) in image.parents]
    return [{key: value for key, value in s.items() if key != "labels"} for s in sets] + labelled


def plain_copy(data_path: Path, folder: Path) -> Path:
    """Upright images and masks of class indices under one name, which the U-Net needs."""
    path = folder / "data.yaml"
    if path.exists():
        return path
    data = load_data(Catalogue(make_config(data=data_path).data), needs_target=True)
    content: dict[str, Any] = {"classes": list(data.classes.names), "feature_distance": data.distance_classes}
    for role, found in data.surveys.items():
        content[role] = {kind: f"{role}/{kind}" for kind in ["images", "labels"][: 1 + found.split.labelled]}
        for part in content[role].values():
            (folder / part).mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(found.split.samples):
            pixels = found.split.read_picture(sample, None).pixels
            Image.fromarray(pixels).save(folder / f"{role}/images/{number:03}.bmp")
            if sample.label:
                Image.fromarray(found.split.read_label(sample)).save(folder / f"{role}/labels/{number:03}.png")
    write_text(path, yaml.safe_dump(content, sort_keys=False))
    return path
