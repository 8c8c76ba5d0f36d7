"""The opening phase, the check that needs no target labels, and training on the labels that a user can spare."""

import json
import os
import re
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

from copt_uda import Segmenter
from copt_uda.inference.model_file import load_model
from copt_uda.train import make_config, train
from copt_uda.train.method.step import AdaptationStep
from copt_uda.train.method.teachers import Mirrored
from copt_uda.train.records.verdict import Evidence, collapse
from copt_uda.train.scoring import check

RUN = f"{TRAIN} --set model.encoder=test_resnet --set model.head_width=8 --set colour.jitter=0.02 --out run"
LEARNS = f"{RUN} --steps 70 --set teacher.start=0.9 --set optimizer.head_lr=0.02 --set log_every=1000"
BACKGROUND = Evidence("background", (95, 96), (0.92, 0.96), labelled=0.91, pixels=9100)
VESSEL = Evidence("vessel", (70, 71), (0.08, 0.04), labelled=0.09, pixels=900)


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()
    for i in range(3):  # a mild shift, which a few steps can learn
        save(f"night/{i}.png", scene(10 * i + 2)[0] - 10)


def test_a_sound_run_keeps_the_adapted_model_and_the_source_model_saw_no_target_image():
    said, result = ok(LEARNS).out, metrics("run")
    assert "Kept the adapted model. Adaptation did not collapse" in said and "target is unknown" in result["reason"]
    assert re.search(r"car +{:.1%} +{:.1%}".format(*result["check"][1]["share"]), said)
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
    ("after", "cause"),
    [
        ({"share": (0.032, 0.065), "labelled": 0.03}, None),  # sidewalks from a simulator to real streets: 6.7 gained
        ({"share": (0.036, 0.076), "labelled": 0.04}, None),  # a thin class on a new material: 29 gained
        ({"share": (0.01, 0)}, None),  # stray guesses, of a class that the target may not hold
        ({"share": (0.08, 0)}, "vessel vanished"),
        ({"iou": (70, 30)}, "fell by 20 points"),
        ({"iou": (70, 10), "pixels": 12}, None),
    ],
)
def test_only_a_collapse_rejects_the_adapted_model(after, cause):
    reason = collapse([BACKGROUND, replace(VESSEL, **after)])
    assert cause in reason if cause else reason is None


def test_a_class_that_vanishes_on_the_target_alone_is_a_collapse(monkeypatch):
    label = Segmenter.label

    def blind_to_cars_at_night(self, image, *arguments, **options):
        labels = label(self, image, *arguments, **options)
        if self.model.network is students[0] and any(np.array_equal(image, night) for night in nights):
            labels[0][labels[0] == 1] = 0
        return labels

    students, step_once, nights = [], AdaptationStep.__call__, [scene(10 * i + 2)[0] - 10 for i in range(3)]
    monkeypatch.setattr(AdaptationStep, "__call__", lambda *a: students.append(a[0].student) or step_once(*a))
    monkeypatch.setattr(Segmenter, "label", blind_to_cars_at_night)
    assert "Kept the source model. Adaptation collapsed: car vanished" in ok(LEARNS).out


def test_a_target_file_whose_name_is_not_utf8_reaches_the_report():
    Path("night/0.png").rename(os.fsdecode(b"night/caf\xe9.png"))
    assert "Finished" in ok(f"{RUN} --steps 3 --set report=true").out
    assert "caf" in Path("run/report.html").read_text(encoding="utf-8")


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
    assert "NaN" not in Path("run/metrics.json").read_text() and "harm" not in metrics("run")["reason"]


def test_one_labelled_target_image_fills_half_of_every_batch(monkeypatch):
    Path("few").mkdir()
    save("night/1.png", np.full((48, 64, 3), 3, np.uint8))
    shutil.copy("day/masks/1.png", "few")
    Path("data.yaml").write_text(DATA_FILE.replace("{images: night}", "{images: night, labels: few}"))
    seen, step_once = [], AdaptationStep.__call__
    monkeypatch.setattr(AdaptationStep, "__call__", lambda *a: seen.append(a[2].images.source) or step_once(*a))
    assert "3 target, 1 labelled target" in ok(f"{RUN} --steps 6").out
    assert (torch.stack(seen)[:, :, 0, 0, 0] == 3).sum(1).tolist() == [1] * 6
    assert metrics("run")["labelled"]["images"] == 1
    assert "3 source, 1 labelled target" in ok(f"{RUN} --steps 1 --method source-only --out plain").out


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
        assert any(falling) == flip == isinstance(steps[0][0].phases[-1].teacher, Mirrored)
