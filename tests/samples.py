"""Small data sets, artifacts and settings for the tests."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from copt_uda.classes import CITYSCAPES, ClassSet
from copt_uda.embeddings import Embeddings, save_embeddings
from copt_uda.inference.model_file import Model, save_model
from copt_uda.inference.preprocessing import Preprocessing
from copt_uda.models.architecture import Architecture

CAMVID = os.environ.get("COPT_TEST_DATA")
needs_camvid = pytest.mark.skipif(not CAMVID, reason="COPT_TEST_DATA does not name a folder with camvid/ in it")

NAMES = ("road", "car", "person")
DATA_FILE = """\
classes: {0: road, 1: car, 7: person}
feature_distance: [car]
source: {images: day/images, labels: day/masks}
target: {images: night}
val: {images: val/images, labels: val/masks}
"""


def sets(settings):
    return " ".join(f"--set '{key}={value}'" for key, value in settings.items())


TINY_ENCODER = "test_efficientnet_ln"
"""One of timm's: 350 kB, with four feature maps and no batch norm, but no stochastic depth either."""
SMALL_MODEL = {
    "model.encoder": TINY_ENCODER,
    "model.weights": "random",
    "model.head_width": 8,
    "model.freeze_blocks": 0,
}
TINY = sets({**SMALL_MODEL, "data.crop": 32, "report": "false"})
TRAIN = f"copt-train --data data.yaml --embeddings text.pt {TINY}"
"""A run of a few milliseconds a step on `own_data`."""
MIT = "--set model.encoder=mit-b0"
"""For stochastic depth, or to spare a new process the import of timm. Its checkpoints take 65 MB."""


def save(path, array, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)


def scene(seed, size=(64, 48), classes=3):
    """An image of noisy tiles, and the class of each pixel. The colour gives the class away."""
    rng = np.random.default_rng(seed)
    tiles = rng.permutation(np.arange(20) % classes).reshape(4, 5).astype(np.uint8)
    rows = np.asarray(Image.fromarray(tiles).resize(size, Image.Resampling.NEAREST))
    colours = np.random.default_rng(0).integers(20, 215, (classes, 3))
    return (colours[rows] + rng.integers(0, 40, (*rows.shape, 3))).astype(np.uint8), rows


def artifact(path="text.pt", names=NAMES, width=24, seed=0, domains=()):
    vectors = torch.randn(len(names), width, generator=torch.Generator().manual_seed(seed))
    save_embeddings(Embeddings(vectors, tuple(names), domains=tuple(domains)), Path(path))


def own_data(images=3):
    """`data.yaml`, its folders and `text.pt`, in the working folder."""
    for i in range(images):
        for offset, folder in enumerate(("day", "val")):
            image, rows = scene(10 * i + offset)
            save(f"{folder}/images/{i}.png", image)
            save(f"{folder}/masks/{i}.png", np.array([0, 1, 7], np.uint8)[rows])
        save(f"night/{i}.png", scene(10 * i + 2)[0] // 2)
    Path("data.yaml").write_text(DATA_FILE)
    artifact()


def random_model(path="model.safetensors", classes=CITYSCAPES, size=(96, 64), window=None, **architecture):
    torch.manual_seed(0)
    described = Architecture(**{"encoder": TINY_ENCODER, "head_width": 8, **architecture})
    network = described.build(len(classes)).eval()
    torch.nn.init.normal_(network.head.classifier.weight)
    model = Model(network, described, classes, Preprocessing(size=size, window=window))
    save_model(model, Path(path))
    return model


def class_set(values):
    return ClassSet(NAMES, ((255, 0, 0), (0, 255, 0), (0, 0, 255)), values)


def log_rows(run):
    with Path(run, "log.csv").open(encoding="utf-8") as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def results_in_log(run):
    """The log without its timings."""
    timings = ("seconds_per_step", "data_wait", "memory_gb")
    return [{key: value for key, value in row.items() if key not in timings} for row in log_rows(run)]


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


def model_bytes(run):
    return Path(run, "model.safetensors").read_bytes()


def files_below(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
