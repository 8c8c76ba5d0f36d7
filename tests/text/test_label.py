"""`copt-label`, with the default CLIP, on the two photos that come with scikit-learn."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from commands import call, ok, refused
from PIL import Image
from samples import CAMVID, SMALL_MODEL, artifact, needs_camvid, random_model, save, sets
from sklearn.datasets import load_sample_image

from copt_uda.classes import ClassSet, spread_colours
from copt_uda.embeddings import Embeddings, load_embeddings, save_embeddings
from copt_uda.inference.model_file import load_model, save_model
from copt_uda.text.dense import scorer

NAMES = ("sky", "tree", "building", "flower")
LABEL = "copt-label photos --embeddings names.pt --size 336x224"
TRAIN = f"copt-train --data data.yaml --steps 2 {sets({**SMALL_MODEL, 'data.crop': 32, 'report': 'false'})}"
SKY, TEMPLE, TREES, FLOWER = np.s_[:25, 120:], np.s_[70:90, 45:70], np.s_[125:, 150:], np.s_[55:80, 90:120]
towers, dino = cache(scorer.both_towers), cache(scorer.DinoPatches)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label")
    (folder / "names.txt").write_text("\n".join(NAMES))
    ok(f"copt-embed --classes {folder}/names.txt --template 'a photo of a <class>' --out {folder}/names.pt")
    return load_embeddings(folder / "names.pt")


@pytest.fixture(autouse=True)
def _photos(made, monkeypatch):
    monkeypatch.setattr(scorer, "both_towers", towers)  # loading them takes seconds
    monkeypatch.setattr(scorer, "DinoPatches", dino)
    save_embeddings(made, "names.pt")
    photo("china")


def photo(name):
    save(f"photos/{name}.png", Image.fromarray(load_sample_image(f"{name}.jpg")).resize((213, 142)))


def mask(path="labelled/china.png"):
    return np.array(Image.open(path))


def mostly(values):
    found, counts = np.unique(values, return_counts=True)
    return found[counts.argmax()] if counts.max() > 0.8 * values.size else None


def classes_of(*names):
    return ClassSet(names, spread_colours(len(names)), tuple(range(len(names))))


def test_things_get_their_indices_and_a_bad_file_is_skipped():
    photo("flower")
    Path("photos/broken.jpg").write_text("no image")
    result = call("copt-label photos --embeddings names.pt")
    assert result.code == 1 and "Skipped: photos/broken.jpg" in result.err and "2 of 3 images" in result.out
    assert mask().shape == (142, 213) and Path("labelled/china_overlay.jpg").exists()
    assert [mostly(mask()[part]) for part in (SKY, TREES, TEMPLE)] == [0, 1, 2]
    assert mostly(mask("labelled/flower.png")[FLOWER]) == 3
    assert "pass --overwrite" in refused(LABEL)


@pytest.mark.parametrize(
    ("described", "sky", "unlabelled", "advice"),
    [
        ("classes: {300: Building, 5: tree, 7: SKY}\nignore: 9", 7, 9, None),
        ("classes: {0: building, 1: tree, 255: sky}", 255, 254, "`ignore: 254`"),
        ('classes: {"#ff0000": building, "#00ff00": tree, "#0000ff": sky}', 2, 255, None),
    ],
)
def test_a_data_file_gives_the_values_and_uncertain_pixels_are_ignored(described, sky, unlabelled, advice):
    Path("data.yaml").write_text(described)
    result = ok(f"{LABEL} --data data.yaml --min-confidence 0.8 --confidence")
    values, levels = mask(), mask("labelled/china_confidence.png")
    assert mostly(values[SKY]) == sky and 0 < (values == unlabelled).mean() < 0.5
    assert levels[values == unlabelled].max() <= 204 <= levels[values != unlabelled].min()
    assert advice in result.err if advice else "To train on" not in result.err


def test_the_documented_path_from_names_to_a_model():
    page = (Path(__file__).parents[2] / "docs/labelling.md").read_text(encoding="utf-8")
    section = page.partition("## Training with no labels")[2]
    Path("data.yaml").write_text(section.split("```yaml\n")[1].partition("```")[0])
    lines = section.split("```sh\n")[1].partition("```")[0].splitlines()
    ok("copt-prompts generate --domains real --source paper")
    for line in lines:
        tiny = TRAIN.partition("data.yaml")[2] if line.startswith("copt-train") else ""
        ok(f"{line} {tiny}".replace("ViT-B-16", "ViT-B-32"))
    assert len(lines) <= 4 and load_model("runs/mine").classes.names == ("sky", "tree", "building", "water")
    assert mostly(mask("masks/china.png")[SKY]) == 0


@pytest.mark.parametrize("how", ["not listed", "stored", "typed"])
def test_a_model_keeps_what_it_has_learnt_and_the_text_adds_the_rest(how):
    model = random_model(classes=classes_of("Building", "sky", "flower", "tree"))
    with torch.no_grad():
        model.network.head.classifier.bias[3] = 1e4  # the class that it never saw would win everywhere
    fewer = random_model("fewer.safetensors", classes_of("Building", "sky", "flower"))
    fewer.network.load_state_dict({k: v[:3] if "classifier" in k else v for k, v in model.network.state_dict().items()})
    save_model(fewer, Path("fewer.safetensors"))
    save_model(replace(model, unseen=("tree",)), Path("stored.safetensors"))
    save_model(model, Path("model.safetensors"))
    option = {"not listed": "fewer.safetensors", "stored": "stored.safetensors", "typed": "model.safetensors"}[how]

    assert "supplies tree." in ok(f"{LABEL} --model {option} {'--unseen Tree' * (how == 'typed')} --out both").err
    ok(LABEL)
    ok("copt-predict fewer.safetensors photos --size 336x224")
    learnt = np.array([2, 0, 3])[mask("predictions/china.png")]
    assert mostly(mask("both/china.png")[TREES]) == 1
    assert np.array_equal(mask("both/china.png"), np.where(mask() == 1, 1, learnt))


def test_the_text_adds_a_class_that_was_removed_from_a_runs_labels():
    ok(LABEL)
    folders = "source: {images: photos, labels: labelled}\ntarget: {images: photos}"
    Path("data.yaml").write_text(f"classes: {{0: sky, 2: building}}\nignore: rest\n{folders}")
    ok(f"{TRAIN} --method source-only --out run")
    assert "supplies tree, flower." in ok(f"{LABEL} --model run --out both").err
    assert np.array_equal(mask("both/china.png") == 1, mask() == 1) and mostly(mask()[TREES]) == 1


def test_the_model_and_the_text_keep_the_scale_of_a_model_of_tiles(monkeypatch):
    model = random_model(classes=classes_of("sky", "building"), window=64)
    model.preprocessing = model.preprocessing.model_copy(update={"framing": "tiles", "scale": 0.5, "pixel_size": 1.0})
    save_model(model, Path("model.safetensors"))
    place = [(33550, 12, 3, (1.5, 1.5, 0)), (33922, 12, 6, (0, 0, 0, 4e5, 5e6, 0))]
    tifffile.imwrite("map.tif", mask("photos/china.png"), extratags=place)
    limits, score = [], scorer.TextScorer.score
    monkeypatch.setattr(scorer.TextScorer, "score", lambda *given: limits.append(given[2]) or score(*given))
    ok("copt-label map.tif --embeddings names.pt --model model.safetensors")
    ok("copt-predict model.safetensors map.tif")
    both, alone = mask("labelled/map.tif"), mask("predictions/map.tif")
    learnt = np.isin(both, (0, 2))
    assert limits == [(320, 213)] and learnt.any() and np.array_equal(both[learnt], 2 * alone[learnt])


def test_a_class_that_the_masks_cannot_hold_is_never_dropped():
    random_model(classes=classes_of("sky", "vegetation"))
    assert "has learnt vegetation" in refused(f"{LABEL} --model model.safetensors")
    assert "--unseen names trea" in refused(f"{LABEL} --model model.safetensors --unseen trea")
    Path("data.yaml").write_text("classes: [sky, vegetation]")
    assert "--classes data.yaml" in refused(f"{LABEL} --data data.yaml")


def test_other_vectors_are_refused_with_a_line_that_works(embed):
    ok(f"{embed} --classes names.pt --template <class> --out mistral.pt")
    assert "from the mistral encoder" in refused("copt-label photos --embeddings mistral.pt")
    save_embeddings(Embeddings(torch.eye(4), NAMES, encoder="clip", model="ViT-B-32-quickgelu:openai"), "narrow.pt")
    assert "matches its vectors" in refused("copt-label photos --embeddings narrow.pt")
    artifact("my own.pt", NAMES)
    line = refused("copt-label photos --embeddings 'my own.pt'").splitlines()[-1]
    assert not Path("labelled").exists()
    ok(line.replace("ViT-B-16", "ViT-B-32"))
    ok("copt-label photos --size 336x224")
    assert mostly(mask()[SKY]) == 0


def test_images_of_any_shape_and_depth():
    save("photos/dot.png", np.zeros((1, 1), np.uint8))
    save("photos/strip.png", np.zeros((2, 3000, 3), np.uint8))
    grey = np.array(Image.open("photos/china.png").convert("L"))
    save("photos/grey.png", grey)
    save("photos/16-bit.png", 1000 + 4 * grey.astype(np.uint16))
    Path("data.yaml").write_text(f"classes: {list(NAMES)}\nrange: [1000, 2020]")
    ok(f"{LABEL} --data data.yaml")
    assert (mask("labelled/dot.png").shape, mask("labelled/strip.png").shape) == ((1, 1), (2, 3000))
    assert np.array_equal(mask("labelled/16-bit.png"), mask("labelled/grey.png"))


def test_a_data_files_range_comes_before_the_models():
    grey = np.array(Image.open("photos/china.png").convert("L"))
    save("photos/china.png", grey)
    save("photos/16-bit.png", 1000 + 4 * grey.astype(np.uint16))
    model = random_model(classes=classes_of("sky", "building"))
    for stored, stated in (((1000, 2020), ""), ((0, 60000), "range: [1000, 2020]")):
        rule = model.preprocessing.model_copy(update={"range": stored})
        save_model(replace(model, preprocessing=rule), Path("model.safetensors"))
        Path("data.yaml").write_text(f"classes: {list(NAMES)}\n{stated}")
        ok(f"{LABEL} --data data.yaml --model model.safetensors --overwrite")
        assert np.array_equal(mask("labelled/16-bit.png"), mask()) and mostly(mask()[TREES]) == 1


def test_large_images_are_shrunk_with_a_note_and_too_large_a_size_is_refused():
    save("wide.png", np.zeros((100, 5000), np.uint8))
    assert "shrunk from 5000×100 to 1120×22" in ok("copt-label wide.png --embeddings names.pt").err
    assert "the limit is 16,777,216 pixels" in refused(f"{LABEL} --size 9000x9000")


@needs_camvid
def test_a_street_at_dusk():
    frame = sorted(Path(CAMVID, "camvid/train").glob("0001TP*"))[0]
    ok("copt-embed --classes camvid --template 'a photo of a <class>'")
    ok(f"copt-label {frame}")
    truth = mask(frame.parent.with_name("trainannot") / frame.name)
    assert (mask(f"labelled/{frame.name}") == truth)[truth < 11].mean() > 0.7
