"""`Segmenter`, `copt-predict` and what `copt-export` refuses."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from commands import call, ok, refused
from PIL import Image
from samples import class_set, files_below, random_model, save, scene

from copt_uda import Segmenter, UserError
from copt_uda.inference import segmenter

IMAGE = scene(0, (131, 77))[0]


def test_a_path_an_image_and_an_array_give_one_mask_in_the_users_values():
    random_model(classes=class_set((3, 1, 7)), window=48)
    save("x.png", IMAGE)
    model = Segmenter.load("model.safetensors")
    mask = model.predict("x.png")
    assert mask.shape == (77, 131) and set(np.unique(mask)) <= {3, 1, 7} and len(np.unique(mask)) > 1
    for same in (
        Path("x.png"),
        Image.open("x.png"),
        Image.fromarray(IMAGE).convert("RGBA"),
        IMAGE,
        IMAGE / 255,
    ):
        assert np.array_equal(model.predict(same), mask)
    assert model.classes == {3: "road", 1: "car", 7: "person"}
    with pytest.raises(UserError, match="H×W×3"):
        model.predict(IMAGE.transpose(2, 0, 1))


def test_taking_few_classes_at_a_time_changes_nothing(monkeypatch):
    model = Segmenter(random_model())
    with torch.no_grad():
        logits = torch.cat(list(model.model.logit_bands(model.network_input(IMAGE))), 2)
    monkeypatch.setattr(segmenter, "_LOGITS_AT_ONCE", 3 * 77 * 131)
    assert np.array_equal(
        model.predict(IMAGE), F.interpolate(logits.contiguous(), (77, 131), mode="bilinear")[0].argmax(0)
    )


@pytest.mark.parametrize(("values", "mode"), [((0, 1, 7), "P"), ((0, 1, 700), "I;16")])
def test_masks_and_overlays_have_the_inputs_size(values, mode):
    random_model(classes=class_set(values))
    save("in/a.b.png", IMAGE)
    save("in/deeper/tiny.JPG", IMAGE[:3, :5])
    ok("copt-predict model.safetensors in --out out")
    mask = Image.open("out/a.b.png")
    assert mask.mode == mode and np.array_equal(mask, Segmenter.load("model.safetensors").predict(IMAGE))
    assert mode != "P" or mask.getpalette()[21:24] == [0, 0, 255]
    assert (Image.open("out/a.b_overlay.jpg").size, Image.open("out/deeper/tiny.png").size) == (
        (131, 77),
        (5, 3),
    )


def test_one_broken_image_does_not_stop_the_rest():
    random_model()
    save("in/b.png", IMAGE)
    Path("in/a.png").write_text("x")
    result = call("copt-predict model.safetensors in absent.png --out out")
    assert result.code == 1 and "in/a.png cannot be read" in result.err and "no file absent.png" in result.err
    assert sorted(path.name for path in Path("out").iterdir()) == ["b.png", "b_overlay.jpg"]


def test_links_to_one_file_and_photos_in_the_results_folder_are_inputs():
    random_model()
    save("in/a.png", IMAGE)
    save("in/out/a.png", IMAGE)
    Path("in/b.png").symlink_to("a.png")
    assert "3 of 3" in ok("copt-predict model.safetensors in").out
    assert "would replace the input" in refused("copt-predict model.safetensors in --out in/out --overwrite")


def test_nothing_is_overwritten():
    random_model()
    for i, name in enumerate(("one/x.png", "one/x.jpg", "one/x-2.png", "two/X.png")):
        save(name, IMAGE[: 40 + i])
    ok("copt-predict model.safetensors one two one/x.png --out one/out")
    assert sorted(Image.open(path).height for path in Path("one/out").glob("*.png")) == [40, 41, 42, 43]

    before = files_below(".")
    assert "--overwrite" in refused("copt-predict model.safetensors one two --out one/out")
    assert "would replace the input" in refused("copt-predict model.safetensors two --out two --overwrite")
    assert "already exists" in refused("copt-export model.safetensors --out model.safetensors")
    assert "width and a height" in refused("copt-export model.safetensors --size big")
    assert "must have 1 to" in refused("copt-export model.safetensors --size 99999x99999")
    ok("copt-predict model.safetensors one two --out one/out --overwrite")
    assert files_below(".") == before
