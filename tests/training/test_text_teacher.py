"""The text as a second teacher. But for one test, a stand-in for CLIP reads the tiles' colours."""

import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from commands import GOLDEN, ok, refused
from safetensors.torch import load_file
from samples import DATA_FILE, NAMES, TRAIN, artifact, metrics, model_bytes, own_data, save, scene

from copt_uda import load_embeddings
from copt_uda.classes import CITYSCAPES
from copt_uda.embeddings import Embeddings, save_embeddings
from copt_uda.inference.preprocessing import fitting_factor
from copt_uda.train.method.step import AdaptationStep
from copt_uda.train.run import lesson

COLOURS = torch.tensor(np.random.default_rng(0).integers(20, 215, (3, 3)) + 20.0)
RUN = f"{TRAIN} --set model.encoder=test_vit --set data.crop=48 --set colour.jitter=0.02 --set masking.ratio=0"
LEARNS = f"{RUN} --steps 80 --set teacher.start=0.4 --set optimizer.head_lr=0.02 --set optimizer.restart=1"


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()
    for i in range(3):
        save(f"night/{i}.png", scene(10 * i + 2)[0])


def text_that(monkeypatch, calls=(0, 1, 2)):
    """A text that gives class `calls[k]` to pixels of class k. Returns the list of the images that it saw."""
    seen = []

    def score(image, limit):
        seen.append(image)
        classes = (torch.tensor(image)[:, :, None] - COLOURS).norm(dim=3).argmin(2)
        return F.one_hot(torch.tensor(calls)[classes], 3).permute(2, 0, 1).float(), None

    monkeypatch.setattr(lesson, "TextScorer", lambda *_: SimpleNamespace(score=score))
    return seen


def test_a_class_that_the_source_lacks_is_learnt_from_the_text(monkeypatch):
    text_that(monkeypatch)
    own = "source: {classes: {0: road, 1: car}, ignore: rest, "
    Path("data.yaml").write_text(DATA_FILE.replace("source: {", own))
    assert "It alone teaches person" in ok(f"{LEARNS} --out run --set report=true").out
    result = metrics("run")
    assert result["text_weight"] == pytest.approx(2 / 3) and result["kept"] == "adapted"
    assert result["iou"]["person"] > 50 and result["miou"] > result["source_miou"] + 15
    page = Path("run/report.html").read_text()
    assert page.index('alt="the text"') < page.index('alt="before"') < page.index('alt="after"')


@pytest.mark.parametrize(("name", "calls"), [("other", (0, 1, 2)), ("class_3", (0, 1, 2)), ("person", (0, 2, 2))])
def test_a_lacking_class_that_is_vague_or_falsely_found_is_not_taught(name, calls, monkeypatch):
    text_that(monkeypatch, calls)
    own = "source: {classes: {0: road, 1: car}, ignore: rest, "
    Path("data.yaml").write_text(DATA_FILE.replace("source: {", own).replace("person", name))
    artifact("named.pt", ["road", "car", name])
    said = ok(f"{RUN} --steps 1 --embeddings named.pt --set model.encoder=test_resnet --set data.crop=32").out
    assert f"It does not teach {name}" in said and "alone" not in said


def test_a_text_that_cannot_read_the_source_sees_no_target_image_and_changes_nothing(monkeypatch):
    seen = text_that(monkeypatch, calls=(0, 0, 0))
    assert "does not teach (weight 0): on source images it finds 33%" in ok(f"{RUN} --steps 4 --out run").out
    ok(f"{RUN} --steps 4 --out without --set teacher.text=false")
    assert len(seen) == 3 and metrics("run")["text_weight"] == 0 and model_bytes("run") == model_bytes("without")


def test_the_text_says_nothing_between_classes_that_it_confuses(monkeypatch):
    text_that(monkeypatch, calls=(0, 1, 1))
    ratios, step_once = [], AdaptationStep.__call__

    def comparing(self, step, batch):
        outcome, teacher = step_once(self, step, batch), self.parts["text_teacher"]
        with torch.no_grad():
            images = outcome.views["target"]
            ratios.append((teacher.probabilities(images) / teacher.average.probabilities(images)).log())
        return outcome

    monkeypatch.setattr(AdaptationStep, "__call__", comparing)
    ok(f"{RUN} --steps 1 --set teacher.start=0")
    road, car, person = ratios[0].unbind(1)
    assert (car - person).abs().max() < 0.1 * (car - road).abs().max()


@pytest.mark.parametrize("at", [1, 4])
def test_resuming_is_exact_and_needs_no_clip(at, monkeypatch):
    text_that(monkeypatch)
    command, step_once = f"{RUN} --steps 6 --set teacher.start=0.5", AdaptationStep.__call__
    ok(f"{command} --out alone")

    def signalling(self, step, batch):
        if step + 1 == at:
            signal.raise_signal(signal.SIGTERM)
        return step_once(self, step, batch)

    monkeypatch.setattr(AdaptationStep, "__call__", signalling)
    assert f"saved at step {at}" in refused(f"{command} --out run")
    monkeypatch.setattr(lesson, "TextScorer", None)
    ok("copt-train --resume --out run")
    assert model_bytes("run") == model_bytes("alone") and metrics("run")["text_weight"] > 0


def test_the_text_sees_as_many_images_however_many_there_are(monkeypatch):
    seen = text_that(monkeypatch)
    for i in range(3, 60):
        save(f"night/{i}.png", scene(i)[0])
    ok(f"{RUN} --steps 1")
    assert len(seen) == 3 + lesson.TARGET_PARTS


def test_the_text_sees_the_tiles_of_both_roles_at_one_scale(monkeypatch):
    seen = text_that(monkeypatch)
    image, labels = scene(0, (400, 400))
    save("mosaic.png", image), save("mosaic-labels.png", labels)
    sets = "source: {images: mosaic.png, labels: mosaic-labels.png}\ntarget: {images: mosaic.png}"
    Path("data.yaml").write_text(f"classes: [{', '.join(NAMES)}]\nframing: tiles\n{sets}")
    ok(f"{RUN} --steps 1")
    sizes = {image.shape[1::-1] for image in seen}
    assert len(sizes) == 2 and len({fitting_factor(size, lesson.PART_SIZE) for size in sizes}) == 1


def test_an_artifact_without_an_image_tower_trains_without_it_and_a_missing_tower_is_refused():
    vectors = load_embeddings("text.pt").embeddings
    save_embeddings(Embeddings(vectors, NAMES, encoder="mistral", model="any"), "mistral.pt")
    assert (
        "does not teach (weight 0), as its vectors are from the mistral"
        in ok(f"{RUN} --steps 1 --embeddings mistral.pt").out
    )
    Path("empty").mkdir()
    save_embeddings(Embeddings(vectors, NAMES, encoder="clip", model="empty"), "gone.pt")
    assert "--set teacher.text=false" in refused(f"{RUN} --steps 1 --embeddings gone.pt --out run")
    assert not Path("run").exists()


def test_clip_itself_cannot_read_coloured_tiles(monkeypatch):
    monkeypatch.setattr(lesson, "PART_SIZE", (224, 224))
    vectors = load_file(GOLDEN / "text-clip.safetensors")["synthetic+real"]
    save_embeddings(Embeddings(vectors, CITYSCAPES.names, encoder="clip", model="ViT-B-32"), "clip.pt")
    assert "does not teach (weight 0): on source images" in ok(f"{RUN} --steps 1 --embeddings clip.pt").out
