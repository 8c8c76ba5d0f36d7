"""Masks in every encoding, and sets whose masks disagree."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import ok
from data_files import ONE_SET, check, labels_of, load
from downloads import TRAIN_IDS, build, frame
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from samples import class_set, random_model, save, scene

from copt_uda import UserError
from copt_uda.train.config.schema import DataConfig
from copt_uda.train.data.dataset import survey_role
from copt_uda.train.data.listing.catalogue import Catalogue

IMAGE, INDICES = scene(0, classes=2)
WHITE = INDICES * np.uint8(255)
BINARY = "{0: a, 255: b}"


def read(classes, keys=""):
    save("img/x.png", IMAGE)
    return labels_of(load(f"classes: {classes}\nsource: {{images: img, labels: lab, {keys}}}").source)[0]


def with_palette(indices, *greys):
    image = Image.fromarray(indices)
    image.putpalette(bytes(grey for grey in greys for _ in range(3)))
    return image


@pytest.mark.parametrize(
    ("name", "mask", "classes", "keys"),
    [
        ("x.gif", WHITE, BINARY, ""),
        ("x.gif", INDICES, "[a, b]", ""),
        ("x.pgm", INDICES, "[a, b]", ""),
        ("x.ppm", np.dstack([WHITE, 0 * INDICES, 0 * INDICES]), '{"#000000": a, "#ff0000": b}', ""),
        ("x.png", with_palette(1 - INDICES, 255, 0), BINARY, ""),
        ("x.png", with_palette(INDICES, 0, 255), "[a, b]", ""),
        ("x.png", np.dstack([np.full_like(IMAGE, 255), WHITE]), BINARY, ""),
        ("x.png", np.dstack([0 * INDICES, WHITE]), BINARY, ""),
        ("x.png", np.dstack([IMAGE, WHITE]), BINARY, ""),
        ("x.png", np.dstack([IMAGE, WHITE // 2 + 40]), "[a, b]", "threshold: 128"),
        ("x.png", INDICES * 9, "[a, b]", "classes: {9: B, 0: a}"),
        ("x.png", WHITE, "{255: b, 0: a}", "classes: [b, a], threshold: 255"),
        ("x.jpg", WHITE, "[a, b]", "threshold: 128"),
        ("x.webp", WHITE, BINARY, "threshold: 128"),
        ("x.tif", INDICES * np.float32(0.8) + np.float32(0.1), "[a, b]", "threshold: 0.5"),
        ("x.tif", INDICES.astype(np.int32) * 70000 - 1, "[a, b]", "classes: {-1: a, 69999: b}"),
    ],
)
def test_a_mask_is_read(name, mask, classes, keys):
    save(f"lab/{name}", mask)
    assert np.array_equal(read(classes, keys), INDICES)


def test_masks_that_other_libraries_write():
    Path("lab").mkdir()
    Path("lab/x.pgm").write_bytes(b"P5 64 48 2\n" + INDICES.tobytes())
    assert np.array_equal(read("[a, b]"), INDICES)
    Path("lab/x.pgm").unlink()
    for mask in (INDICES > 0, INDICES.astype(np.uint32), INDICES.astype(np.int64), INDICES.astype(np.float64)):
        tifffile.imwrite("lab/x.tif", mask)
        assert np.array_equal(read("[a, b]"), INDICES), mask.dtype


@pytest.mark.parametrize(
    ("void", "keys", "tags"), [(-1, "ignore: -1", []), (77, "ignore: rest", []), (-9, "", [(42113, 2, 0, "-9")])]
)
def test_ignored_values(void, keys, tags):
    Path("lab").mkdir()
    mask = INDICES.astype(np.int16)
    mask[:4] = void
    tifffile.imwrite("lab/x.tif", mask, extratags=tags)
    assert np.array_equal(read("[a, b]", keys), np.where(mask == void, 255, INDICES))


@pytest.mark.parametrize(
    ("name", "mask", "classes", "keys", "message"),
    [
        ("x.jpg", WHITE, BINARY, "", "smoothed it. Add `threshold"),
        ("x.webp", WHITE, BINARY, "ignore: rest", "smoothed it. Add `threshold"),
        ("x.png", INDICES, "[a, b]", "threshold: 128", "no value above 1"),
        ("x.png", INDICES, "[a, b, c]", "threshold: 128", "threshold parts two classes"),
        ("x.png", WHITE, "[a, b]", "ignore: rest", "{0: a, 255: b}"),
        ("x.png", WHITE, "[a, b]", "ignore: 255", "training needs two classes"),
        ("x.png", scene(0, classes=9)[1], "[a, b]", "", "unknown label 2, 3, 4"),
    ],
)
def test_a_mask_is_refused(name, mask, classes, keys, message):
    save(f"lab/{name}", mask)
    with pytest.raises(UserError, match=message):
        read(classes, keys)


def test_lossless_webp_and_masks_of_only_background_and_void_are_fine():
    save("lab/x.webp", np.where(np.arange(64) < 3, 255, INDICES).astype(np.uint8), lossless=True)
    save("lab/y.png", WHITE)
    save("img/y.png", IMAGE)
    assert np.array_equal(read("[a, b]")[:, 3:], INDICES[:, 3:])


def test_each_set_has_its_own_encoding():
    for folder, mask in {"one": WHITE, "two": 1 - INDICES}.items():
        save(f"{folder}/x.png", IMAGE)
        save(f"{folder}-masks/x.png", mask)
    sets = f"- {{images: one, labels: one-masks, classes: {BINARY}}}\n"
    sets += "- {images: two, labels: two-masks, classes: [b, a]}"
    source = load(f"classes: [a, b]\nsource:\n{sets}").source
    assert list(source.label_digests) == ["one/x.png", "two/x.png"] and np.array_equal(labels_of(source), [INDICES] * 2)


def test_digests_follow_the_classes_and_not_the_file():
    save("img/x.png", IMAGE)
    save("lab/x.png", INDICES)
    first = load(f"classes: [a, b]\n{ONE_SET}").source
    save("lab/x.png", INDICES.astype(np.uint16))
    save("img/x.png", IMAGE[::-1])
    assert load().source.label_digests == first.label_digests and load().source.image_digests != first.image_digests
    assert load(f"classes: [a, b]\n{ONE_SET[:-1]}, classes: [b, a]}}").source.label_digests != first.label_digests


@pytest.mark.parametrize("void", [255, 0])
def test_gta_labels_that_were_converted_in_place_are_named(void):
    build("gta2cs")
    for i in range(3):
        indices = TRAIN_IDS[frame(i)[1]]
        save(f"data/gta/labels/{i + 1:05}.png", np.where(indices == 255, void, indices).astype(np.uint8))
    catalogue = Catalogue(DataConfig(source="gta"))
    assert "00001.png holds train ids" in survey_role(catalogue, "source").problems[0].message
    for path in list(Path("data/gta/labels").iterdir()):
        path.rename(path.with_name(f"{path.stem}_labelTrainIds.png"))
    assert not survey_role(catalogue, "source").problems


@pytest.mark.parametrize("keys", ["", "ignore: rest"])
def test_a_corrected_prediction_is_read_when_the_classes_are_colours(keys):
    classes = '{"#ff0000": road, "#000000": car, "#0000ff": person}'
    save("img/x.png", IMAGE)
    random_model(classes=class_set((0, 1, 2)))
    ok("copt-predict model.safetensors img --out lab")
    with Image.open("lab/x.png") as predicted:
        corrected, mark = np.array(predicted), PngInfo()
        mark.add_text("Comment", predicted.info["Comment"])
    corrected[:8], corrected[8:16], corrected[16:24], corrected[24:28] = 0, 1, 2, 255
    painted = np.dstack([corrected] * 3)
    painted[16:24] = 0, 0, 255
    grey = Image.fromarray(corrected)
    for resaved in (grey, grey.convert("RGBA"), grey.convert("P", palette=Image.Palette.ADAPTIVE), painted):
        for options in ({"pnginfo": mark}, {}):
            save("lab/x.png", resaved, **options)
            assert np.array_equal(read(classes, keys), corrected)


def test_black_beside_class_colours_is_not_taken_for_a_prediction():
    save("lab/x.png", np.array([[255, 0, 0], [0, 0, 255], [0, 0, 0]], np.uint8)[scene(0)[1]])
    with pytest.raises(UserError, match="unknown label #000000"):
        read('{"#ff0000": a, "#0000ff": b}')


def test_a_class_is_ignored_by_name_in_one_set():
    save("lab/x.png", scene(0)[1])
    assert np.array_equal(read("[a, b, c]", "ignore: B"), np.array([0, 255, 2])[scene(0)[1]])
    assert load().classes.names == ("a", "b", "c")


def test_the_cache_tells_apart_masks_of_one_name_size_and_time():
    def counts(folder):
        return load(f"classes: [a, b]\nsource: {{images: img, labels: {folder}}}").source.counts[0].tolist()

    save("img/x.png", IMAGE)
    for folder, columns in (("one", 10), ("two", 20), ("three", 30)):
        save(f"{folder}/x.bmp", np.tile(np.arange(64) < columns, (48, 1)).astype(np.uint8))
        os.utime(f"{folder}/x.bmp", (0, 0))
    assert (counts("one")[1], counts("two")[1]) == (480, 960)
    Path("three/x.bmp").replace("one/x.bmp")
    assert counts("one")[1] == 1440


def test_one_wrong_setting_is_one_message():
    for number in range(30):
        save(f"img/tile {number}.png", IMAGE)
        save(f"lab/tile {number}.png", INDICES * np.uint8(7 + number % 3))
    text = f"classes: [a, b]\n{ONE_SET}\nval: {{images: img, labels: lab}}"
    (problem,) = check(text)["problems"]
    assert "unknown label 7." in problem and "30 files have this fault" in problem and "unknown 8, 9." in problem
    with pytest.raises(UserError) as refusal:
        load()
    assert str(refusal.value) == f"The data cannot be used:\n  {problem}"
