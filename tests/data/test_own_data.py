"""A user's folders, in the forms that users have them."""

import json
import os
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from commands import call, ok, refused
from data_files import check, load
from PIL import Image, ImageOps
from samples import DATA_FILE, TRAIN, files_below, metrics, own_data, save, scene

from copt_uda import Segmenter, UserError
from copt_uda.data_file import read_data_file
from copt_uda.io.images import read_picture
from copt_uda.train import make_config
from copt_uda.train.data.listing.catalogue import Catalogue
from copt_uda.train.data.sampling.survey import survey

IMAGE, INDICES = scene(0)


def source_of(classes, extra=""):
    Path("data.yaml").write_text(f"classes: {classes}\nsource: {{images: images, labels: masks}}\n{extra}")
    return Catalogue(make_config(data="data.yaml").data).split("source")


def palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


COLOURS = np.array([[255, 0, 0], [0, 0, 0], [10, 200, 30]], np.uint8)
BY_COLOUR = '{"#FF0000": a, "#000000": b, "#0ac81e": c}'


@pytest.mark.parametrize(
    ("classes", "mask"),
    [
        ("[a, b, c]", INDICES),
        ("[a, b, c]", palette(INDICES, COLOURS)),
        ("[a, b, c]", np.dstack([INDICES] * 3)),
        ("{9: a, 255: b, 0: c}", np.array([9, 255, 0], np.uint8)[INDICES]),
        ("{1000: a, 2: b, 65535: c}", np.array([1000, 2, 65535], np.uint16)[INDICES]),
        (
            "{0: a, 1: b, 2: c, 3: A}",
            np.where((INDICES == 0) & (np.arange(64) % 2 == 0), 3, INDICES).astype(np.uint8),
        ),
        (BY_COLOUR, COLOURS[INDICES]),
        (BY_COLOUR, palette(2 - INDICES, COLOURS[::-1])),
        (BY_COLOUR, np.dstack([COLOURS[INDICES], np.full_like(INDICES, 255)])),
    ],
)
def test_masks_in_every_encoding(classes, mask):
    save("images/x.JPG", IMAGE)
    save("masks/x.PNG", mask)
    split = source_of(classes)
    assert split.classes.names == ("a", "b", "c") and np.array_equal(split.read_label(split.samples[0]), INDICES)


def test_images_of_every_kind():
    grey = IMAGE[:, :, 1]
    imagecodecs.imwrite("deep.png", IMAGE.astype(np.uint16) * 16)
    tifffile.imwrite("deep.tif", IMAGE.astype(np.uint16) * 16)
    save("alpha.png", np.dstack([IMAGE, grey]))
    save("plain.tiff", IMAGE)
    for name in ("deep.png", "deep.tif", "alpha.png", "plain.tiff"):
        assert np.array_equal(read_picture(Path(name), (0, 255 * 16)).pixels, IMAGE), name
    for name, array in {
        "grey.png": grey,
        "scan.png": grey * np.uint16(16),
        "scan.tif": grey * np.float32(16),
    }.items():
        save(name, array)
        assert np.array_equal(read_picture(Path(name), (0, 255 * 16)).pixels, np.dstack([grey] * 3)), name
    assert np.abs(read_picture(Path("scan.png")).pixels[:, :, 0] - grey.astype(int)).max() <= 1


def with_turn(turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    return {"exif": exif}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_exif_turns_are_those_of_a_viewer(turn, suffix):
    save(f"x.{suffix}", IMAGE, **with_turn(turn))
    assert np.array_equal(read_picture(Path(f"x.{suffix}")).pixels, ImageOps.exif_transpose(Image.open(f"x.{suffix}")))


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize(("turn", "quarters"), [(6, -1), (3, 2)])
@pytest.mark.parametrize("drawn", ["upright", "stored"])
def test_a_turned_photo_and_its_mask_line_up(turn, quarters, drawn, suffix):
    shown = np.rot90(INDICES, quarters)
    save(f"images/x.{suffix}", IMAGE, **with_turn(turn))
    save("masks/x.png", shown if drawn == "upright" else INDICES)
    split = source_of("[a, b, c]")
    if turn == 3:
        assert "masks_drawn" in survey(split).problems[0].message
        split = source_of("[a, b, c]", f"masks_drawn: {drawn}")
    assert not survey(split).problems and np.array_equal(split.read_label(split.samples[0]), shown)


def test_one_image_finds_its_mask_among_many_with_a_suffix():
    for number in range(100):
        save(f"masks/tile{number:02}_mask.png", INDICES)
    save("images/tile05.png", IMAGE)
    assert [Path(sample.label).name for sample in source_of("[a, b, c]").samples] == ["tile05_mask.png"]


def test_the_check_lists_every_problem_at_once():
    own_data(images=8)
    Path("day/masks/0.png").unlink()
    Path("day/images/1.png").write_bytes(Path("day/images/1.png").read_bytes()[:300])
    save("day/images/2.jpg", IMAGE)
    save("day/masks/3.png", 0 * INDICES[:20])
    save("day/masks/4.png", INDICES + 40)
    Path("day/masks/5.png").unlink()
    save("day/masks/5.jpg", INDICES)
    save("day/masks/orphan.png", INDICES)
    Path("night/gone.png").symlink_to("nowhere")
    Path("data.yaml").write_text(DATA_FILE.replace("7: person", "7: person, 8: bus"))
    result = call("copt-data check --data data.yaml")
    assert result.code == 1 and "never occur in the val labels: bus" in result.out and "source labels" not in result.out
    for problem in (
        "8 problems",
        "0.png in day/images has no mask",
        "1.png cannot be read",
        "2.png in day/masks has several images",
        "3.png is 64×20",
        "4.png holds the unknown label 40, 41, 42",
        "5.jpg is a JPEG",
        "orphan.png in day/masks has no image",
        "no file night/gone.png",
    ):
        assert problem in result.err


def test_clutter_is_passed_over_and_nothing_is_written_into_the_data():
    own_data()
    for clutter in (
        ".DS_Store",
        "._0.png",
        "Thumbs.db",
        "notes.txt",
        ".ipynb_checkpoints/0.png",
        "__MACOSX/0.png",
    ):
        Path("day/images", clutter).parent.mkdir(exist_ok=True)
        Path("day/images", clutter).write_text("x")
    Path("day/images/loop").symlink_to(".")
    before = files_below("day")
    found = json.loads(ok("copt-data check --data data.yaml --json").out)
    assert found["source"]["images"] == 3 and list(found["val"]["pixels"]) == ["road", "car", "person"]
    assert Image.open("data-check.png").width > 1000 and files_below("day") == before


def test_twelve_bit_scans_of_mixed_sizes_train_and_keep_their_range():
    own_data()
    for folder in ("day", "val", "night"):
        shutil.rmtree(folder)
    for i, size in enumerate([(20, 24), (90, 40), (48, 70)]):
        image, indices = scene(i, size)
        for folder in ("day/images", "val/images", "night"):
            save(f"{folder}/{i}.tif", image[:, :, 0] * np.uint16(16))
        for folder in ("day", "val"):
            save(f"{folder}/masks/{i}.png", np.array([0, 1, 7], np.uint8)[indices])
    ok(f"{TRAIN} --steps 3 --set data.size=native --out run")
    segmenter = Segmenter.load("run")
    assert 2000 < segmenter.model.preprocessing.range[1] < 4096 and segmenter.read("night/1.tif").max() > 240
    Path("data.yaml").write_text(DATA_FILE + "range: [0, 65535]")
    assert json.loads(ok("copt-eval run --json").out)["iou"] != metrics("run")["iou"]
    assert segmenter.predict("night/0.tif").shape == (24, 20) and metrics("run")["miou"] > 0


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + DATA_FILE.replace("\n", "\r\n"),
        "# My data\n\n---\n" + DATA_FILE.replace("classes", "Classes").replace("images:", "Images:"),
        DATA_FILE.replace("7: person", "'007': person"),
        DATA_FILE.replace("[car]", "car").replace("{images: night}", "[{images: night}]") + "flip: Yes\n",
    ],
)
def test_the_data_file_as_people_type_it(text):
    Path("clean.yaml").write_text(DATA_FILE)
    Path("typed.yaml").write_bytes(text.encode())
    assert read_data_file(Path("typed.yaml")).model_dump() == read_data_file(Path("clean.yaml")).model_dump()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA_FILE.replace("1: car", "0: car"), "repeats the key '0'"),
        (DATA_FILE.replace("target", "taget"), "the nearest is target"),
        (DATA_FILE.replace("[car]", "[bus]"), "names bus"),
        (DATA_FILE + "ignore: [7]", "both classes and ignore"),
        (DATA_FILE.replace(", labels: day/masks", ""), "gives source no labels"),
        (DATA_FILE.replace("night", "nihgt"), "nihgt does not exist"),
        (
            DATA_FILE.replace("day/masks}", "day/masks, classes: [road, bus]}"),
            "source (day/images): its classes names bus",
        ),
        (DATA_FILE + "undrawn: sky", "write `ignore`, or one of road, car, person"),
        ("classes:\n  #ff0000: road\n", "needs its quotes"),
        ("classes:\n\t0: road\n", "not tabs"),
        ("classes: [a, b]\nsource:\xa0{images: x, labels: y}\n", "no-break"),
        ("classes: " + "[" * 500, "more than 20 levels"),
        (f"classes: {[f'c{i}' for i in range(256)]}", "more than 255 classes"),
        ("#" * 1_000_001, "larger than the limit"),
    ],
    ids=range(14),
)
def test_a_wrong_data_file_names_its_fault(text, message):
    own_data()
    Path("data.yaml").write_text(text, encoding="utf-8")
    assert message in refused(f"{TRAIN} --steps 1")


def test_an_image_past_the_pixel_limit_is_refused_by_its_header():
    Image.new("1", (13000, 13000)).save("huge.png")
    with pytest.raises(UserError, match="150,000,000 pixels"):
        read_picture(Path("huge.png"))


@pytest.mark.parametrize(
    ("names", "twins"),
    [("Left lung, right_lung", True), ("kidney_L, kidney_R", True), ("left lung, right kidney", False)],
)
def test_left_and_right_classes_turn_mirroring_off(names, twins):
    own_data(images=1)
    text = "classes: {{0: road, 1: {}, 7: {}}}\n".format(*names.split(", ")) + DATA_FILE.split("\n", 2)[2]
    for line, flip in (("", not twins), ("flip: true", True), ("flip: false", False)):
        data = load(text + line)
        assert data.flip == flip and any("not mirrored" in note for note in data.notices) == (twins and not line)


def test_file_names_that_are_not_utf8():
    own_data(images=2)
    name = os.fsdecode(b"caf\xe9.png")
    for folder in ("day/images", "day/masks", "night"):
        Path(folder, "0.png").rename(Path(folder, name))
    for _ in ("read", "cached"):
        assert name in load().source.label_digests and name in load().target.image_digests
    assert "Drew" in ok("copt-data check --data data.yaml").err
    Path("day/masks", name).unlink()
    assert check()["problems"][0].encode().startswith(rb"caf\udce9.png in day/images has no mask")


def test_a_mistyped_path_is_refused_before_any_file_is_read():
    own_data(images=1)
    Path("data.yaml").write_text(DATA_FILE.replace("val/masks", "val/msaks"))
    with pytest.raises(UserError, match="val/msaks does not exist"):
        Catalogue(make_config(data="data.yaml").data).check_paths(needs_target=True)
