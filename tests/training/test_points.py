"""Points and strokes as labels: reading them, training on them, and scoring by them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from commands import ok, refused
from samples import DATA_FILE, NAMES, TRAIN, class_set, log_rows, metrics, own_data, random_model, save, scene

from copt_uda import Segmenter
from copt_uda.classes import CITYSCAPES, IGNORE
from copt_uda.train import make_config
from copt_uda.train.config.plan import architecture_of
from copt_uda.train.data.labels import points
from copt_uda.train.data.listing.catalogue import Catalogue
from copt_uda.train.data.sampling.loader import Loader
from copt_uda.train.planning.inputs import read_inputs
from copt_uda.train.scoring.intervals import Answered, estimates

CLEAN = """\
image,x,y,class,weight
0.png,12,5,road,10
0.png,63,47,person,2.5
1.png,0,0,car,7
2.png,3,3,ignore,1
2.png,4,4,,1
"""
IN_TARGET = DATA_FILE.replace("{images: night}", "{images: night, labels: points.csv}")
IN_VAL = DATA_FILE.replace("labels: val/masks", "labels: points.csv")


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()


def read(content, data_file=IN_TARGET):
    Path("points.csv").write_bytes(content.encode())
    Path("data.yaml").write_text(data_file)
    split = Catalogue(make_config(data="data.yaml").data).split("labelled")
    assert not split.problems
    labels = {sample.name: split.read_label(sample) for sample in split.samples}
    return {name: [(x, y, own[y, x]) for y, x in np.argwhere(own != IGNORE)] for name, own in labels.items()}


def true_points(path, offset, count, seed=0, weight=None):
    """Answers about the scenes of `own_data`: 1 is val's, and 2 the target's."""
    rng, rows = np.random.default_rng(seed), ["image,x,y,class" + ",weight" * bool(weight)]
    for image, pixel in enumerate(rng.choice(48 * 64, count, replace=False)):
        (y, x), image = divmod(pixel, 64), image % 3
        name = NAMES[scene(10 * image + offset)[1][y, x]]
        rows.append(f"{image}.png,{x},{y},{name}" + (f",{weight(name)}" if weight else ""))
    Path(path).write_text("\n".join(rows))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace("2.5", "2,5").replace(";12;", ";12,0;").replace("\n", "\r\n"),
        CLEAN.upper().replace(",12,", ",12.0,").replace("\n", "\n,,,,\n\n"),
        "My answers\n\n" + CLEAN.replace(",", "\t") + "0.png\t12\t5\tRoad\t10\n",
        "note,class,y,x,image\nhm,road,5,12.7,./0.png\n,person,47,63,night/0.png\n,car,0,0,night\\1.png\n",
    ],
)
def test_a_points_file_reads_the_same_however_it_was_saved(saved):
    assert read(saved) == {"0.png": [(12, 5, 0), (63, 47, 2)], "1.png": [(0, 0, 1)]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0.png,64,5,road,1", "line 7: (64, 5) lies outside its image of 64×48"),
        ("0.png,1,-1,road,1", "line 7: (1, -1) lies outside"),
        ("0.png,1,1,raod,1", "line 7 has the unknown class 'raod'"),
        ("0.png,1,1,background,1", "line 7 has the unknown class"),
        ("9.png,1,1,road,1", "line 7 names the image '9.png'"),
        ("day/0.png,1,1,road,1", "line 7 names the image 'day/0.png'"),
        ("0.png,12,5,car,1", "line 7 calls a point 'car' that line 2 calls 'road'"),
        ("0.png,left,5,car,1", "line 7 needs a plain number as its x"),
        ("0.png,1,nan,car,1", "line 7 needs a plain number as its y"),
        ("0.png,1,5,car,0", "line 7 has the weight 0"),
        ("0.png,1,5,car", "line 7 has no weight, and line 2 has one"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, message):
    Path("points.csv").write_text(CLEAN + row)
    Path("data.yaml").write_text(IN_TARGET + "ignore: rest\n")
    assert f"points.csv, {message}" in refused(f"{TRAIN} --steps 1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,x,y,class\n0.png,1,1,\n", "has no answers: the column class is empty from line 2 on"),
        ("image,x,y,class\n0.png,1,1,ignore\n", "No point in points.csv names a class"),
        ("image;x;y;class;weight\n0.png;1;1;car;1.234\n", "line 2: its weight, 1.234, can be read in two ways"),
        ("file,x,y,label\n", "no header row with the columns image, x, y and class"),
        ("image,x,y,class\n" + "0.png,1,1,car\n" * (points.MAX_POINTS + 1), "more than 1,000,000 points"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused(content, message):
    Path("points.csv").write_text(content)
    Path("data.yaml").write_text(IN_TARGET)
    assert message in refused(f"{TRAIN} --steps 1")


def test_sets_share_a_file_and_a_name_that_two_hold_needs_its_folder():
    shutil.copytree("night", "dusk")
    sets = "[{images: night, labels: points.csv}, {images: dusk, labels: points.csv, exclude: 2.png}]"
    both = DATA_FILE.replace("{images: night}", sets)
    found = read("image,x,y,class\ndusk/0.png,1,2,car\n2.png,3,4,road\ndusk/2.png,1,1,car\n", both)
    assert found == {"dusk/0.png": [(1, 2, 1)], "night/2.png": [(3, 4, 0)]}
    Path("points.csv").write_text("image,x,y,class\n0.png,1,2,car\n")
    assert "line 2 names the image '0.png', which may be dusk/0.png" in refused("copt-data check --data data.yaml")


@pytest.mark.parametrize("preset", ["own-data-cpu", "gta2cs-512"])
@pytest.mark.parametrize("labels", ["points.csv", "strokes.json"])
def test_every_crop_holds_its_sparse_label_however_much_it_is_shrunk(labels, preset):
    image = np.zeros((900, 1200, 3), np.uint8)
    image[591:612, 791:812] = 255
    save("big/a.png", image)
    Path("points.csv").write_text("image,x,y,class\na.png,801,601,car\n")
    stroke = {"id": 1, "image_id": 1, "category_id": 1, "segmentation": [[798, 601, 804, 601, 804, 602, 798, 602]]}
    listed = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "car"}]}
    Path("strokes.json").write_text(json.dumps(listed | {"annotations": [stroke]}))
    Path("data.yaml").write_text(DATA_FILE.replace("images: night", f"images: big, labels: {labels}, undrawn: ignore"))
    settings = {"data.size": [240, 180], "data.crop": 32, "data.labelled_share": 1, "model.encoder": "mit-b0"}
    request = make_config(preset, data="data.yaml", method="source-only", settings=settings)
    plan, data, _ = read_inputs(request, torch.device("cpu"), None, None)
    loader = Loader(plan, data, architecture_of(plan).build(3))
    for step in range(20):
        images = loader.batch(step).images
        assert (images.labels == 1).any(2).any(1).all() and set(images.labels.unique().tolist()) == {1, IGNORE}
        assert images.source[:, 0][images.labels == 1].min() > 200


@pytest.mark.parametrize(("count", "least", "most"), [(5, 1 / 26, 1 / 4), (200, 0.7, 1.3)])
def test_a_point_gives_a_twentieth_of_a_masks_loss_and_many_give_all_of_it(count, least, most):
    true_points("points.csv", 0, count)
    command = f"{TRAIN} --method source-only --steps 1 --set dice.weight=0 --set feature_distance.weight=0"
    ok(f"{command} --out masks")
    Path("data.yaml").write_text(DATA_FILE.replace("day/masks", "points.csv"))
    ok(f"{command} --out points")
    ok(f"{command} --out paper --preset gta2cs-512 --set data.size=native")
    masks, sparse, paper = (log_rows(run)[0]["loss"] for run in ("masks", "points", "paper"))
    assert least < sparse / masks < most and paper < sparse / 5
    assert count > 5 or paper < masks / 100


def test_points_correct_a_model_with_no_source_and_are_then_refused_for_scoring_it():
    learn = "--set optimizer.head_lr=0.02 --set colour.jitter=0.02 --set report=false"
    Path("data.yaml").write_text(
        DATA_FILE.replace("labels: day/masks", "labels: day/masks, classes: {0: road, 1: person, 7: car}")
    )
    ok(f"{TRAIN} --method source-only --steps 40 --out wrong {learn}")
    true_points("points.csv", 1, 60)
    classes = "classes: {0: road, 1: car, 7: person}\n"
    target = "target: {images: val/images, labels: points.csv}\n"
    Path("only.yaml").write_text(classes + target + "val: {images: val/images, labels: val/masks}")
    assert "--init MODEL" in refused("copt-train --data only.yaml --method mic")
    shutil.copy("wrong/model.safetensors", "given.safetensors")
    said = ok(f"copt-train --data only.yaml --init given.safetensors --steps 60 {learn}")
    assert "Preset correction" in said.out and "too high" not in said.text
    assert metrics("runs/only-correction")["miou"] > metrics("wrong")["miou"] + 15
    ok("copt-compare runs")
    given, corrected = (Segmenter.load(path).model for path in ("given.safetensors", "runs/only-correction"))
    assert (given.classes, given.preprocessing) == (corrected.classes, corrected.preprocessing)

    ok(f"{TRAIN} --init runs/only-correction --steps 1 --out later")
    assert yaml.safe_load(Path("later/config.yaml").read_text())["teacher"]["start"] == 0
    shutil.copytree("val/images", "moved")
    Path("score.yaml").write_text(classes + "val: {images: moved, labels: points.csv}")
    ok("copt-eval given.safetensors --data score.yaml")
    assert "trained on 60 of the validation points, the first in points.csv, line 2" in refused(
        "copt-eval later --data score.yaml"
    )
    Path("both.yaml").write_text(classes + target + target.replace("target", "val"))
    assert "trained on 60 of" in refused("copt-train --data both.yaml --init given.safetensors")


def test_scores_on_points_go_by_their_weights_and_come_with_intervals():
    Path("data.yaml").write_text(IN_VAL)
    true_points("points.csv", 1, 200, weight=lambda name: 8 if name == "road" else 1)
    rows = [line.split(",") for line in Path("points.csv").read_text().splitlines()]
    rows = [row for row in rows if row[3] != "person"] + [row for row in rows if row[3] == "person"][:3]
    Path("points.csv").write_text("\n".join(map(",".join, rows)))
    said = ok(f"{TRAIN} --method source-only --steps 12 --set optimizer.head_lr=0.02 --set report=true --out run").out
    result, segmenter = json.loads(ok("copt-eval run --json").out), Segmenter.load("run")
    assert all(metrics("run")[key] == value for key, value in result.items())

    masks = {f"{i}.png": segmenter.predict(f"val/images/{i}.png") for i in range(3)}
    table = [(row[3] == "road", masks[row[0]][int(row[2]), int(row[1])] == 0, float(row[4])) for row in rows[1:]]
    union = sum(weight for true, found, weight in table if true or found)
    assert result["iou"]["road"] == pytest.approx(100 * sum(w for true, found, w in table if true and found) / union)
    assert result["area"]["road"] == pytest.approx(
        100 * sum(w for true, _, w in table if true) / sum(w for *_, w in table)
    )
    for key in ("iou", "area"):
        assert all(low <= result[key][name] <= high for name, (low, high) in result[f"{key}_interval"].items())
    low, high = result["miou_interval"]
    assert f"mIoU {result['miou']:.0f} ({low:.0f} to {high:.0f})" in said and "Too few points to judge: person" in said
    page = Path("run/report.html").read_text()
    assert f"({low:.1f} to {high:.1f})" in page and "3, too few to judge" in page


def test_two_rounds_may_not_contradict_each_other():
    for name in ("road", "car"):
        Path(f"{name}.csv").write_text(f"image,x,y,class\n0.png,1,1,{name}\n")
    sets = "[{images: night, labels: road.csv}, {images: night, labels: car.csv}]"
    Path("data.yaml").write_text(DATA_FILE.replace("{images: night}", sets))
    assert "car.csv, line 2 gives a point another class than road.csv, line 2" in refused(TRAIN)


def test_a_correction_keeps_a_stated_range_and_says_which_classes_it_loses():
    save("deep/0.png", scene(0)[0][:, :, 0].astype(np.uint16) * 40)
    Path("data.yaml").write_text(DATA_FILE.replace("{images: night}", "{images: deep, range: [0, 12000]}"))
    ok(f"{TRAIN} --steps 1 --out first")
    Path("points.csv").write_text("image,x,y,class\n0.png,1,1,car\n")
    Path("data.yaml").write_text("classes: [road, car]\ntarget: {images: deep, labels: points.csv}")
    command = "copt-train --data data.yaml --init first --steps 1 --set report=false"
    assert "nothing to train on" in refused(f"{command} --set data.labelled_share=0")
    assert "loses person" in ok(f"{command} --out second").err
    assert Segmenter.load("second").model.preprocessing.range == (0, 12000)


def test_val_may_not_mix_masks_and_points():
    true_points("points.csv", 2, 5)
    random_model(classes=class_set((0, 1, 7)))
    sets = "val: [{images: night, labels: points.csv}, {images: val/images, labels: val/masks}]"
    Path("data.yaml").write_text(DATA_FILE[: DATA_FILE.index("val:")] + sets)
    assert "mixes masks" in refused("copt-eval model.safetensors --data data.yaml")


def test_intervals_hold_the_truth_and_narrow_with_more_points():
    rng, classes = np.random.default_rng(0), class_set((0, 1, 2))
    shares = np.array([[0.80, 0.03, 0.01], [0.04, 0.08, 0.01], [0.01, 0.005, 0.015]])
    chances = np.sqrt(shares).ravel() / np.sqrt(shares).sum()
    miou = 100 * np.mean(shares.diagonal() / (shares.sum(0) + shares.sum(1) - shares.diagonal()))

    def drawn(count):
        cells = rng.choice(9, count, p=chances)
        return estimates(Answered.of(np.array([*divmod(cells, 3), (shares.ravel() / chances)[cells]])), classes)

    found = [drawn(100) for _ in range(200)]
    assert 0.9 <= np.mean([one["miou_interval"][0] < miou < one["miou_interval"][1] for one in found]) < 1
    assert 0.9 <= np.mean([one["area_interval"]["car"][0] < 13 < one["area_interval"]["car"][1] for one in found]) < 1
    perfect = Answered.of(np.array([np.arange(900) % 3, np.arange(900) % 3, np.ones(900)]))
    assert estimates(perfect, CITYSCAPES)["miou_interval"][0] > 99  # classes that do not occur do not count
    assert np.ptp(drawn(1600)["miou_interval"]) < np.ptp(found[0]["miou_interval"]) / 3
