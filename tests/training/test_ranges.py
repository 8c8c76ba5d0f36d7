"""16-bit images, and bands, are read alike in training, resuming, scoring and prediction."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import ok, refused
from samples import DATA_FILE, TRAIN, metrics, own_data, scene

from copt_uda import Segmenter


@pytest.fixture(autouse=True)
def _16_bit_data(_own_folders):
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


def test_validation_scores_what_is_predicted_for_another_cameras_images():
    for i in range(2):
        tifffile.imwrite(f"val/images/{i}.tif", scene(i)[0] * np.uint16(256), photometric="rgb")
    assert "validation images have their own range" in ok(f"{TRAIN} --steps 1 --out run").err
    assert json.loads(ok("copt-eval run --json").out)["iou"] == metrics("run")["iou"]
    ok("copt-predict run val/images --out val/masks-2")
    Path("data.yaml").write_text(DATA_FILE.replace("val/masks", "val/masks-2"))
    assert json.loads(ok("copt-eval run --json").out)["miou"] == 100


def test_scoring_keeps_a_stated_range():
    ok(f"{TRAIN} --steps 1 --set data.target_range=[0,60000] --out run")
    assert json.loads(ok("copt-eval run --json").out)["iou"] == metrics("run")["iou"]
    ok("copt-predict run night")  # which keeps few grey levels under that range


def test_a_validation_image_that_prediction_would_refuse_stops_training_before_it_starts():
    tifffile.imwrite("val/images/1.tif", scene(1)[0].astype(np.uint16), photometric="rgb")
    message = refused(f"{TRAIN} --out run")
    assert "val/images/1.tif nearly blank" in message and not Path("run/last.pt").exists()
    ok(f"{TRAIN} --steps 1 --out run {message.partition('or pass ')[2].strip().removesuffix('.')}")
    ok("copt-eval run")
    ok("copt-predict run val/images")


def test_other_bands_make_another_run():
    for seed, bands in enumerate(["[1, 2, 3]", "[3, 2, 1]"]):
        Path("data.yaml").write_text(DATA_FILE.replace("day/masks", f"day/masks, bands: {bands}"))
        ok(f"{TRAIN} --steps 1 --seed {seed} --out runs/{seed}")
    assert len(json.loads(ok("copt-compare runs --json").out)["groups"]) == 2
    assert "bands and ranges of the source sets" in refused("copt-train --resume --out runs/0")
    sets = "[{images: night, bands: [1]}, {images: wide, bands: [2]}]"
    Path("data.yaml").write_text(DATA_FILE.replace("{images: night}", sets))
    assert "different `bands`" in refused(TRAIN)
