"""For gpu_check.py: describe the machine as JSON, and write made-up data and embeddings into the working folder."""

import json
import os
import platform
import sys
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from packaging.requirements import Requirement

import copt_uda.train
from copt_uda.classes import CITYSCAPES
from copt_uda.devices import pick_device
from copt_uda.errors import UserError
from copt_uda.train.data.listing.data_sets import CITYSCAPES_IDS

OWN_DATA = {
    "classes": dict(zip(CITYSCAPES_IDS, CITYSCAPES.names, strict=True)),
    "source": {"images": "data/gta/images", "labels": "data/gta/labels"},
    "target": {"images": "data/cityscapes/leftImg8bit/train"},
    "val": {"images": "val/images", "labels": "val/labels"},
}


def describe_machine() -> dict[str, Any]:
    packages = {}
    for requirement in map(Requirement, requires("copt-uda")):
        if requirement.marker is None:
            try:
                installed = version(requirement.name)
            except PackageNotFoundError:
                installed = None
            too_old = installed and installed not in requirement.specifier
            packages[requirement.name] = f"{installed}, but {requirement} is needed" if too_old else installed
    cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    return {
        "cards": [f"{card.name}, {card.total_memory / 1e9:.0f} GB, sm_{card.major}{card.minor}" for card in cards],
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "cuda": torch.version.cuda,
        "cudnn": torch.backends.cudnn.version() if cards else None,
        "copt-uda": version("copt-uda"),
        "imported_from": str(Path(copt_uda.train.__file__).parent),
        "packages": packages,
    }


def write_inputs(shrink: int) -> None:
    """GTA5 and Cityscapes in their layouts, at their sizes divided by `shrink`, and a data file for the same images."""
    from samples import artifact, save, scene  # of the tests

    def write(seed: int, width: int, height: int, image_path: str, label_path: str | None = None) -> None:
        image, class_indices = scene(seed, (width // shrink, height // shrink), len(CITYSCAPES))
        save(image_path, image, compress_level=0)
        if label_path:
            save(label_path, np.array(CITYSCAPES_IDS, np.uint8)[class_indices])

    images, labels = "data/cityscapes/leftImg8bit", "data/cityscapes/gtFine"
    for i in range(4):
        write(i, 1914, 1052, f"data/gta/images/{i}.png", f"data/gta/labels/{i}.png")
        write(10 + i, 2048, 1024, f"{images}/train/town/{i}_leftImg8bit.png")
    for i in range(2):
        write(20 + i, 2048, 1024, f"{images}/val/v{i}_leftImg8bit.png", f"{labels}/val/v{i}_gtFine_labelIds.png")
        write(20 + i, 2048, 1024, f"val/images/{i}.png", f"val/labels/{i}.png")
    Path("data.yaml").write_text(yaml.safe_dump(OWN_DATA))
    artifact("text.pt", CITYSCAPES.names, width=512, domains=("synthetic", "real"))


if __name__ == "__main__":
    try:
        on_cpu = pick_device(sys.argv[1], for_training=True).type == "cpu"
    except UserError as error:
        sys.exit(str(error))
    print(json.dumps(describe_machine(), indent=2), flush=True)
    write_inputs(shrink=16 if on_cpu else 1)
