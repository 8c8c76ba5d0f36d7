import csv
import json
from pathlib import Path

import numpy as np
import pytest
from commands import ok, refused
from PIL import Image
from samples import NAMES, class_set, own_data, random_model
from sklearn.metrics import jaccard_score, precision_recall_fscore_support

from copt_uda import Segmenter


def test_scores_equal_scikit_learns_for_the_set_and_for_each_image():
    own_data()
    for kind in ("images", "masks"):
        Path(f"val/{kind}/0.png").rename(f"val/{kind}/=1+1.png")
    random_model(classes=class_set((0, 1, 7)))
    command = "copt-eval model.safetensors --data data.yaml --json --per-image each.csv"
    summary, model = json.loads(ok(command).out), Segmenter.load("model.safetensors")
    with Path("each.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["image"] for row in rows] == ["1.png", "2.png", "'=1+1.png"]

    def expected(names):
        truth = np.concatenate([np.asarray(Image.open(f"val/masks/{name}")).ravel() for name in names])
        predicted = np.concatenate([model.predict(f"val/images/{name}").ravel() for name in names])
        each = {"labels": [0, 1, 7], "average": None}
        scores = precision_recall_fscore_support(truth, predicted, **each, zero_division=np.nan)[:3]
        return 100 * np.array([*scores, jaccard_score(truth, predicted, **each)])

    keys = ("precision", "recall", "dice", "iou")
    whole = np.array([[summary[key][name] for name in NAMES] for key in keys], float)
    assert whole == pytest.approx(expected(["1.png", "2.png", "=1+1.png"]), nan_ok=True) and np.nanmin(whole[2]) < 99
    one = np.array([[rows[1][f"{key}/{name}"] or "nan" for name in NAMES] for key in keys], float)
    assert one == pytest.approx(expected(["2.png"]), abs=1e-4, nan_ok=True)
    assert "already exists" in refused(command)
