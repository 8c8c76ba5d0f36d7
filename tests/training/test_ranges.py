"""Images deeper than 8 bits, and bands, are read alike in training, resuming, scoring and prediction."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import ok, refused
from samples import DATA_FILE, TRAIN, metrics, own_data, scene

from copt_uda import Segmenter


@pytest.fixture(autouse=True)
def _deep_data(_own_folders):
    own_data(images=2)
    for folder, gain in {"day/images": 16, "val/images": 16, "night": 16, "wide": 256}.items():
        for i in range(2):
            Path(folder).mkdir(exist_ok=True)
            Path(folder, f"{i}.png").unlink(missing_ok=True)
            tifffile.imwrite(f"{folder}/{i}.tif", scene(i)[0] * np.uint16(gain), photometric="rgb")


def test_each_target_set_is_predicted_with_its_own_range():
    Path("data.yaml").write_text(DATA_FILE.replace("{images: night}", "[{images: night}, {images: wide}]"))
    ok(f"{TRAIN} --steps 1 --out run")
    model = Segmenter.load("run")
    assert np.abs(model.read("wide/0.tif").astype(int) - model.read("night/0.tif")).max() <= 1
    assert model.read("wide/0.tif").std() > 30


def test_scoring_keeps_a_stated_range_and_tells_of_a_measured_one():
    ok(f"{TRAIN} --steps 1 --set data.target_range=[0,60000] --out run")
    assert json.loads(ok("copt-eval run --json").out)["iou"] == metrics("run")["iou"]
    Path("lone.safetensors").write_bytes(Path("run/model.safetensors").read_bytes())
    assert "scored with their own" in ok("copt-eval lone.safetensors --data data.yaml").err


def test_other_bands_make_another_run():
    for seed, bands in enumerate(["[1, 2, 3]", "[3, 2, 1]"]):
        Path("data.yaml").write_text(DATA_FILE.replace("day/masks", f"day/masks, bands: {bands}"))
        ok(f"{TRAIN} --steps 1 --seed {seed} --out runs/{seed}")
    assert len(json.loads(ok("copt-compare runs --json").out)["groups"]) == 2
    assert "bands and ranges of the source sets" in refused("copt-train --resume --out runs/0")
    sets = "[{images: night, bands: [1]}, {images: wide, bands: [2]}]"
    Path("data.yaml").write_text(DATA_FILE.replace("{images: night}", sets))
    assert "different `bands`" in refused(TRAIN)
