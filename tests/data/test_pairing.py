"""Which files are images, and which label belongs to each."""

import shutil
from pathlib import Path

import pytest
from commands import ok, refused
from data_files import ONE_SET, check, load, pairs_of
from samples import DATA_FILE, TRAIN, own_data, random_model, save, scene

from copt_uda import UserError

CLASSES = "classes: [a, b, c]\n"


def write(pairs, images="img", labels="lab"):
    for seed, (image, label) in enumerate(pairs.items()):
        save(f"{images}/{image}", scene(seed)[0])
        if label:
            save(f"{labels}/{label}", scene(seed)[1])


def names(survey):
    return [sample.name for sample in survey.split.samples]


@pytest.mark.parametrize("folders", [("img", "lab"), ("all", "all")])
@pytest.mark.parametrize(
    "pairs",
    [
        {"21_training.tif": "21_manual1.gif", "22_training.tif": "22_manual1.gif"},
        {"21_training.tif": "21_manual1.gif"},
        {"1.jpg": "1_mask.png", "10.jpg": "10_mask.png", "11.jpg": "11_mask.png"},
        {"Image_01L.jpg": "Image_01L_1stHO.png", "Image_01R.jpg": "Image_01R_1stHO.png"},
        {"img7.ppm": "gt7.pgm", "img17.ppm": "gt17.pgm"},
        {"5_sat.jpg": "5_mask.png", "x_sat.jpg": "x_mask.png"},
        {"a.jpg": "a.png", "b.jpg": "b.png"},
        {"1.bmp": "1.png", "2.bmp": "2.png"},
        {"1.png": "1.tif", "2.png": "2.tif"},
        {"Caf\u00e9.jpg": "cafe\u0301.png", "b.jpg": "b.png"},
        {"t1/images/x.png": "t1/masks/x.png", "t2/images/x.png": "t2/masks/x.png"},
    ],
)
def test_names_pair_by_themselves(pairs, folders):
    write(pairs, *folders)
    data = load(CLASSES + "source: {{images: {0}, labels: {1}}}\ntarget: {{images: {0}}}".format(*folders))
    assert {s.name: s.label for s in data.source.split.samples} == {k: f"{folders[1]}/{v}" for k, v in pairs.items()}
    assert names(data.target) == sorted(pairs)


@pytest.mark.parametrize(
    ("pairs", "extra", "message"),
    [
        ({"a.png": "x.png", "b.png": "y.png"}, "", r"\(a.png, b.png\) pairs with a label in lab \(x.png, y.png\)"),
        ({"img_11.png": "mask_21.png", "img_12.png": "mask_22.png"}, "", "No image in img"),
        ({"frame_1.png": "frame_2_mask.png"}, "", "No image in img"),
        ({"1.png": "1_m.png", "2.png": "2_m.png", "3.png": None}, "", "3.png in img has no mask in lab, where 1.png"),
        (
            {"day_1.png": None, "day_2.png": None, "dusk_1.png": "dusk_1_m.png", "dusk_2.png": "dusk_2_m.png"},
            ", include: day*",
            "No image in img",
        ),
        ({"a.png": "a.png"}, ", include: b*", "No image in img is chosen. They have names such as a.png"),
        ({"cam1_0.png": "cam2_0.png", "cam1_1.png": "cam2_1.png"}, "", "No image in img"),
        ({"cam1/0.png": "cam2/0.png", "cam1/1.png": "cam2/1.png"}, "", "No image in img"),
        ({"left/0.png": "right/0.png", "right/1.png": "right/1.png"}, ", include: left", "No image in img"),
        ({"1.png": "2_1.png", "2.png": None}, "", "pair in two ways"),
        ({"a/0.png": "0.png", "b/0.png": None}, "", "0.png in lab has several images"),
        ({"0.png": "cat/0.png", "1.png": "dog/0.png"}, "", "0.png in img has several labels.*merge them"),
    ],
)
def test_what_does_not_pair_is_refused(pairs, extra, message):
    write(pairs)
    with pytest.raises(UserError, match=message):
        load(CLASSES + ONE_SET.replace("}", extra + "}"))


@pytest.mark.parametrize(
    "pairs",
    [
        {"case1_0000.png": "case1.png", "case2_0000.png": "case2.png"},
        {"x.jpg": "gt_x.png", "y.jpg": "gt_y.png"},
        {"a.png": "a.png", "north/b.png": "b.png", "south/c.png": "c.png"},
        {"monday/a.png": "anna/a.png", "monday/b.png": "ben/b.png"},
        {"cam1/0.png": "cam1/0_m.png", "cam2/0.png": "cam2/0_m.png"},
    ],
)
def test_names_pair_across_two_folders(pairs):
    write(pairs)
    samples = load(CLASSES + ONE_SET).source.split.samples
    assert {s.name: s.label for s in samples} == {image: f"lab/{label}" for image, label in pairs.items()}


def test_of_two_kinds_of_mask_the_user_chooses():
    for kind in ("1stHO", "2ndHO"):
        write({f"{i}L.jpg": f"{i}L_{kind}.png" for i in range(3)}, "all", "all")
    (problem,) = check(CLASSES + "source: {images: all, labels: all}")["problems"]
    assert "0L_1stHO.png, 0L_2ndHO.png" in problem and "a second kind of label, as with `exclude" in problem
    data = load(CLASSES + 'source: {images: all, labels: all, exclude: "*_2ndho.*"}\ntarget: {images: all}')
    assert pairs_of(data.source)["0L.jpg"] == "0L_1stHO.png" and len(names(data.target)) == 3


def test_masks_and_predictions_are_never_target_images():
    write({"s.png": "s.png"})
    write({"x.jpg": "x_1stHO.png", "y.jpg": "y_1stHO.png"}, "new", "new")
    write({"x.jpg": "x.png"}, "new", "new/masks")
    random_model()
    ok("copt-predict model.safetensors new/x.jpg --out new/out")
    assert names(load(f"{CLASSES}{ONE_SET}\ntarget: {{images: new}}").target) == ["x.jpg", "y.jpg"]
    write({"face.png": None, "face_mask.png": None, "face_left.png": None, "preview.gif": None}, "photos")
    assert names(load(f"{CLASSES}{ONE_SET}\ntarget: {{images: photos}}").target) == [
        "face.png",
        "face_left.png",
        "face_mask.png",
    ]
    write({"lab/1.png": None, "field/1.png": None}, "places")
    assert len(names(load(f"{CLASSES}{ONE_SET}\ntarget: {{images: places}}").target)) == 2
    assert "holds a set's masks" in check(f"{CLASSES}{ONE_SET}\ntarget: {{images: lab}}")["problems"][0]


@pytest.mark.parametrize("include", ["[a/1.png, b/2]", "['a/1*', 2.PNG]", "list.txt", "[1.png, b]"])
def test_include_takes_names_paths_and_lists(include):
    write({name: name for name in ("a/1.png", "a/3.png", "b/2.png")})
    Path("list.txt").write_text("\ufeff1\r\n\r\nb\\2.png \r\n", encoding="utf-8")
    assert names(load(CLASSES + ONE_SET.replace("}", f", include: {include}}}")).source) == ["a/1.png", "b/2.png"]


def test_a_few_target_images_have_labels():
    write({"s.png": "s.png"})
    write({f"n_{i}.png": f"mask_{i}.png" if i in (1, 3) else None for i in range(5)}, "new", "few")
    text = f"{CLASSES}flip: false\n{ONE_SET}\n"
    data = load(text + "target: {images: new, labels: few}")
    assert pairs_of(data.labelled) == {"n_1.png": "mask_1.png", "n_3.png": "mask_3.png"} and not data.flip
    assert len(names(data.target)) == 5 and not data.target.split.labelled
    found = check(text + "target: [{images: new}, {images: new, labels: few, include: n_3}]")
    assert (found["target"]["images"], found["target"]["labelled"]) == (5, 1)
    assert any("1 of the 5 target images" in notice for notice in found["notices"])
    with pytest.raises(UserError, match="nowhere does not exist"):
        load(text + "target: {images: new, labels: nowhere}")


def test_validation_images_that_are_trained_on_are_found_by_their_content():
    own_data()
    assert not load().notices
    shutil.copy("val/images/0.png", "night/copy.png")
    save("night/resaved.bmp", scene(11)[0])
    save("few/copy.png", 0 * scene(1)[1])
    shutil.copy("val/masks/1.png", "few/resaved.png")
    shutil.copy("val/masks/2.png", "few/0.png")
    notices = load(DATA_FILE.replace("night", "night, labels: few")).notices
    assert "2 of the 3 validation images are among the labelled target images" in notices[-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("night", "clip.mp4", "ffmpeg -i clip.mp4"),
        ("day/images", "day/images/0.png", "name its mask in day/masks"),
        ("night", "/gone/project/night", "There is a night"),
        ("day/masks", "voc", "Export the labels"),
        ("day/masks", "data.yaml", "data.yaml is a file"),
    ],
)
def test_a_wrong_path_is_called_what_it_is(old, new, message):
    own_data(images=1)
    Path("voc").mkdir()
    for name in ("clip.mp4", "voc/0.xml"):
        Path(name).touch()
    (problem,) = check(DATA_FILE.replace(old, new))["problems"]
    assert message in problem and ("does not exist" in problem) == new.startswith("/")


def test_a_moved_project_is_told_its_data_line(monkeypatch):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    own_data(images=1)
    ok(f"{TRAIN} --steps 1 --out run")
    monkeypatch.chdir(Path.cwd().rename("../new").resolve())
    assert "pass --data data.yaml" in refused("copt-eval run")
    assert "mIoU" in ok("copt-eval run --data data.yaml").out
