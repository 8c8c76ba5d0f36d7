"""Simulated answers: points get the class that the target's true masks give them."""

import csv
from itertools import groupby
from pathlib import Path

import numpy as np

from copt_uda.classes import IGNORE
from copt_uda.io.images import read_header
from copt_uda.train.ask.page import image_names
from copt_uda.train.data.listing.split import Split

Row = dict[str, str]


def asked_points(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def random_points(truth: Split, count: int, rng: np.random.Generator) -> list[Row]:
    """Every pixel of the target has the same chance."""
    sizes, names = np.array([read_header(Path(one.image), None).size for one in truth.samples]), image_names(truth)
    images = rng.choice(len(names), count, p=sizes.prod(1) / sizes.prod(1).sum())
    places = rng.integers(sizes[images])
    return [{"image": names[i], "x": str(x), "y": str(y)} for i, (x, y) in zip(images, places, strict=True)]


def write_answers(rows: list[Row], truth: Split, path: Path, wrong: float, rng: np.random.Generator) -> None:
    """A share of those that name a class name another, at random. A pixel of no class gets "cannot tell"."""
    samples, names = dict(zip(image_names(truth), truth.samples, strict=True)), truth.classes.names
    for image, own in groupby(sorted(rows, key=lambda row: row["image"]), key=lambda row: row["image"]):
        labels = truth.read_label(samples[image])
        for row in own:
            index = labels[int(row["y"]), int(row["x"])]
            row["class"] = "ignore" if index == IGNORE else names[index]
    named = [row for row in rows if row["class"] != "ignore"]
    for i in rng.choice(len(named), round(wrong * len(named)), replace=False):
        named[i]["class"] = str(rng.choice([name for name in names if name != named[i]["class"]]))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
