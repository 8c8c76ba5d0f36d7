"""The self-training of the own-data presets."""

from pathlib import Path

import numpy as np
import pytest
import torch
from commands import ok
from samples import DATA_FILE, TRAIN, log_rows, own_data, save

from copt_uda.train.data.sampling.batch import USED
from copt_uda.train.method.passes import Pass
from copt_uda.train.method.step import AdaptationStep
from copt_uda.train.method.teachers import MovingAverage

PLAIN = "--set teacher.start=0 --set colour.jitter_probability=0 --set colour.blur_probability=0 --set check_images=0"


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()


@pytest.mark.parametrize(
    ("flags", "passes"),
    [
        ("", {"masked"}),
        ("--method dacs", {"mix"}),
        ("--set masking.weight=0", set()),
        ("--set masking.weight=0 --set mix.weight=1", {"mix"}),
        ("--set mix.weight=1", {"mix", "masked"}),
    ],
)
def test_classmix_runs_only_when_its_weight_or_the_method_asks_for_it(flags, passes):
    ok(f"{TRAIN} {PLAIN} --steps 1 --out run {flags}")
    assert {name for name in ("mix", "masked") if f"loss/{name}" in log_rows("run")[0]} == passes


@pytest.mark.parametrize("flip", [True, False])
def test_pseudo_labels_follow_the_students_view(flip, monkeypatch):
    rows, columns = np.indices((48, 64))
    ramps = np.stack([4 * columns, 5 * rows, 255 * ((rows // 12 + columns // 12) % 2)], axis=2)
    for i in range(3):
        save(f"night/{i}.png", ramps.astype(np.uint8))
    Path("data.yaml").write_text(f"{DATA_FILE}flip: {flip}")
    crops, views, losses = [], [], Pass.losses

    def by_blue(_, images):
        crops.append(images)
        return torch.stack([images[:, 2] < 0.4, images[:, 2] >= 0.4], 1).float()

    monkeypatch.setattr(MovingAverage, "probabilities", by_blue)
    monkeypatch.setattr(Pass, "losses", lambda *a: views.append(a[1][:3]) or losses(*a))
    ok(f"{TRAIN} {PLAIN} --steps 8 --set masking.ratio=0 --set data.size=native --out run")

    crops, (images, labels, weights) = torch.cat(crops), map(torch.cat, zip(*views[1::2], strict=True))
    off_the_edges = (weights > 0) & ((images[:, 2] - 0.4).abs() > 2)
    assert off_the_edges.sum() > weights.count_nonzero() / 2 and ((images[:, 2] >= 0.4) == labels)[off_the_edges].all()
    before, after = (x[:, 0, 12, 16] - x[:, 0, 12, 10] for x in (crops, images))  # the red ramp's slope
    assert before.abs().max() > 1.5 * before.abs().min()
    zooms = before / after * (-1 if flip else 1)
    assert 0.55 < zooms.min() < 0.75 and 0.85 < zooms.max() < 1.1
    assert (weights > 0).float().mean() > 0.95 if flip else (weights == 0).float().mean() > 0.2  # beyond the crop


def test_scale_jitter_pads_no_target_image_that_fills_the_crop(monkeypatch):
    uses, step_once = [], AdaptationStep.__call__
    monkeypatch.setattr(AdaptationStep, "__call__", lambda *a: uses.append(a[2].images.target_pixels) or step_once(*a))
    ok(f"{TRAIN} {PLAIN} --steps 4 --set data.size=43x32 --set data.crop=32 --out run")
    assert (torch.cat(uses) == USED).all()
