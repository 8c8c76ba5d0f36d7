"""The opening phase, the check that needs no target labels, and training on the labels that a user can spare."""

import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from commands import ok, refused
from samples import DATA_FILE, TRAIN, log_rows, metrics, model_bytes, own_data, save, scene

from copt_uda.inference.model_file import load_model
from copt_uda.train import make_config, train
from copt_uda.train.method.step import AdaptationStep
from copt_uda.train.records.verdict import Evidence, judge
from copt_uda.train.scoring import check

RUN = f"{TRAIN} --set model.encoder=test_resnet --set model.head_width=8 --set colour.jitter=0.02 --out run"
LEARNS = f"{RUN} --steps 70 --set teacher.start=0.9 --set optimizer.head_lr=0.02 --set log_every=1000"
BACKGROUND = Evidence("background", (95, 96), (0.92, 0.96), sure=0.8, agreement=1, labelled=0.91, pixels=9100, taken=0)
VESSEL = Evidence("vessel", (70, 71), (0.08, 0.04), sure=0.04, agreement=1, labelled=0.09, pixels=900, taken=0)


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()
    for i in range(3):  # a mild shift, which a few steps can learn
        save(f"night/{i}.png", scene(10 * i + 2)[0] - 10)


def test_a_sound_run_keeps_the_adapted_model_and_the_source_model_saw_no_target_image():
    assert "Kept the adapted model. No sign of harm" in ok(LEARNS).out
    result = metrics("run")
    assert (result["kept"], result["not_learnt"]) == ("adapted", []) and result["miou"] > 80
    assert json.loads(ok("copt-eval run/source.safetensors --json").out)["miou"] == result["source_miou"]
    for i in range(3):
        save(f"night/{i}.png", scene(50 + i)[0])
    ok(f"{LEARNS} --out other")
    assert Path("other/source.safetensors").read_bytes() == Path("run/source.safetensors").read_bytes()
    assert model_bytes("other") != model_bytes("run")


@pytest.mark.parametrize("ruin", ["rate", "class", "swap"])
def test_a_ruined_run_keeps_the_source_model_and_says_why(ruin, monkeypatch):
    step_once = AdaptationStep.__call__

    def ruining(self, step, batch):
        outcome, classifier = step_once(self, step, batch), self.student.head.classifier
        if step == self.plan.steps - 1 and ruin == "class":
            classifier.bias.data[1] = -100
        if step == self.plan.steps - 1 and ruin == "swap":
            for tensor in (*classifier.parameters(), *self.student.detail_path.classifier.parameters()):
                tensor.data = tensor.data.unflatten(0, (3, -1))[[1, 0, 2]].flatten(0, 1)
        return outcome

    monkeypatch.setattr(AdaptationStep, "__call__", ruining)
    said = ok(f"{LEARNS} --set report=true --set optimizer.restart={300 if ruin == 'rate' else 0.5}").out
    result, page = metrics("run"), Path("run/report.html").read_text()
    assert result["kept"] == "source" and result["reason"] in said.splitlines()[-2]
    assert model_bytes("run") == Path("run/source.safetensors").read_bytes()
    assert result["miou"] == result["source_miou"] > result["adapted_miou"] + 10
    assert json.loads(ok("copt-eval run/adapted.safetensors --json").out)["miou"] == result["adapted_miou"]
    overturned = [one["sure"] * (1 - (one["agreement"] or 0)) for one in result["check"]]
    taken = [one["taken"] for one in result["check"]]
    assert sum(taken) == pytest.approx(sum(overturned)) and (ruin != "class" or taken[1] == 0 < overturned[1])
    assert page.index("Kept the source model") < page.index('alt="before"') < page.index("<h2>Training")


def test_a_run_that_is_stopped_in_its_check_finishes_on_resuming(monkeypatch):
    ok(f"{RUN} --steps 6 --out whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("copt_uda.train.run.ending.gather", Mock(side_effect=KeyboardInterrupt))
        train(make_config(file="whole/config.yaml"), "run")
    ok("copt-train --resume --out run")
    assert model_bytes("run") == model_bytes("whole") and metrics("run")["check"] == metrics("whole")["check"]


def test_a_signal_during_the_check_lets_it_finish(monkeypatch):
    def signalled(*arguments):
        signal.raise_signal(signal.SIGINT)
        return check.gather(*arguments)

    monkeypatch.setattr("copt_uda.train.run.ending.gather", signalled)
    assert "Kept the" in ok(f"{RUN} --steps 3").out


def test_a_model_with_nan_is_not_offered_as_the_source_model(monkeypatch):
    step_once = AdaptationStep.__call__

    def spoiling(self, step, batch):
        outcome = step_once(self, step, batch)
        if step + 1 == self.plan.opening_steps:
            self.student.head.classifier.bias.data.fill_(torch.nan)
        return outcome

    monkeypatch.setattr(AdaptationStep, "__call__", spoiling)
    said = refused(f"{RUN} --steps 6 --set log_every=1000")
    assert "NaN" in said and "source.safetensors" not in said and not Path("run/source.safetensors").exists()


def test_a_class_that_was_not_learnt_is_named_in_the_last_lines():
    rows = np.array([0, 1, 1], np.uint8)[scene(0)[1]]
    for i in range(3):
        save(f"day/images/{i}.png", scene(0)[0])
        save(f"day/masks/{i}.png", np.where((np.indices(rows.shape).sum(0) == 11) & (i == 0), 7, rows).astype(np.uint8))
    assert "has not learnt person" in ok(f"{RUN} --steps 10").out.splitlines()[-2]


@pytest.mark.parametrize(
    ("after", "kept"),
    [
        ({"agreement": 0.95}, "adapted"),
        ({"agreement": 0.4}, "source"),
        ({"agreement": 0.55, "share": (0.08, 0.07)}, "source"),
        ({"agreement": 0.75}, "source"),
        ({"agreement": 0.75, "labelled": 0.02}, "adapted"),
        ({"agreement": 0.75, "share": (0.08, 0.07)}, "adapted"),
        ({"agreement": 0.0, "sure": 1e-5}, "adapted"),
        ({"agreement": None, "sure": 0, "share": (0.08, 0.001)}, "source"),
        ({"agreement": None, "sure": 0, "share": (0.01, 0)}, "adapted"),
        ({"share": (0.08, 0.3), "taken": 0.15}, "source"),
        ({"share": (0.08, 0.3), "taken": 0.02}, "adapted"),
        ({"share": (0.02, 0.1), "taken": 0.05}, "adapted"),
        ({"iou": (70, 50)}, "source"),
        ({"iou": (70, 10), "pixels": 12}, "adapted"),
        ({"iou": (5, 70), "agreement": 0.1}, "adapted"),
    ],
)
def test_harm_that_shows_only_on_the_target_counts_too(after, kept):
    assert judge([BACKGROUND, replace(VESSEL, **after)]).kept == kept


def test_a_class_that_shrank_where_the_model_was_unsure_is_named():
    verdict = judge([BACKGROUND, VESSEL, replace(VESSEL, name="drusen", sure=0, agreement=None)])
    assert verdict.kept == "adapted" and verdict.alarming and "cannot tell about drusen" in verdict.reason


@pytest.mark.parametrize("case", ["one image each", "target is source", "blank target", "one step"])
def test_odd_data_trains_without_nan_or_a_confident_verdict(case):
    if case == "one image each":
        for path in [*Path().glob("day/*/[12].png"), *Path().glob("night/[12].png")]:
            path.unlink()
    if case == "target is source":
        Path("data.yaml").write_text(DATA_FILE.replace("night", "day/images"))
    for i in range(3) if case == "blank target" else ():
        save(f"night/{i}.png", np.zeros((48, 64), np.uint8))
    ok(f"{RUN} --steps {1 if case == 'one step' else 10} --set log_every=1")
    assert np.isfinite([list(row.values()) for row in log_rows("run")]).all()
    assert "NaN" not in Path("run/metrics.json").read_text() and "No sign of harm" not in metrics("run")["reason"]


def test_one_labelled_target_image_fills_half_of_every_batch(monkeypatch):
    Path("few").mkdir()
    save("night/1.png", np.full((48, 64, 3), 3, np.uint8))
    shutil.copy("day/masks/1.png", "few")
    Path("data.yaml").write_text(DATA_FILE.replace("{images: night}", "{images: night, labels: few}"))
    seen, step_once = [], AdaptationStep.__call__
    monkeypatch.setattr(AdaptationStep, "__call__", lambda *a: seen.append(a[2].images.source) or step_once(*a))
    assert "3 target, 1 of them labelled" in ok(f"{RUN} --steps 6").out
    assert (torch.stack(seen)[:, :, 0, 0, 0] == 3).sum(1).tolist() == [1] * 6
    assert metrics("run")["labelled"]["images"] == 1


def test_the_model_records_classes_that_no_label_held_and_our_pictures_are_no_target_images():
    Path("data.yaml").write_text(DATA_FILE.replace("7: person", "7: person, 8: bus"))
    ok("copt-data check --data data.yaml --sheet night/sheet.png")
    assert "3 target" in ok(f"{RUN} --steps 1 --method mic").out
    assert load_model("run").unseen == ("bus",)


def test_without_flipping_left_stays_left_for_the_teacher_too(monkeypatch):
    for i in range(3):
        save(f"day/masks/{i}.png", np.tile((np.arange(64) >= 32).astype(np.uint8), (48, 1)))
    steps, step_once = [], AdaptationStep.__call__
    monkeypatch.setattr(AdaptationStep, "__call__", lambda *a: steps.append(a) or step_once(*a))
    for flip in (True, False):
        steps.clear()
        Path("data.yaml").write_text(f"{DATA_FILE}flip: {flip}")
        ok(f"{RUN} --steps 6 --set teacher.mirror=true --set data.scale_jitter=1 --out {flip}")
        falling = [(batch.images.labels[:, 0].int().diff() < 0).any() for _, _, batch in steps]
        assert any(falling) == flip == steps[0][0].teacher.mirror
