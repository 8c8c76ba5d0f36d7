"""Masks in every encoding, and sets whose masks disagree."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from data_files import ONE_SET, labels_of, load
from downloads import TRAIN_IDS, build, frame
from PIL import Image
from samples import save, scene

from copt_uda import UserError
from copt_uda.train.config.schema import DataConfig
from copt_uda.train.data.dataset import survey_role
from copt_uda.train.data.listing.catalogue import Catalogue

IMAGE, ROWS = scene(0, classes=2)
WHITE = ROWS * np.uint8(255)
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
        ("x.gif", ROWS, "[a, b]", ""),
        ("x.pgm", ROWS, "[a, b]", ""),
        ("x.ppm", np.dstack([WHITE, 0 * ROWS, 0 * ROWS]), '{"#000000": a, "#ff0000": b}', ""),
        ("x.png", with_palette(1 - ROWS, 255, 0), BINARY, ""),
        ("x.png", with_palette(ROWS, 0, 255), "[a, b]", ""),
        ("x.png", np.dstack([np.full_like(IMAGE, 255), WHITE]), BINARY, ""),
        ("x.png", np.dstack([0 * ROWS, WHITE]), BINARY, ""),
        ("x.png", np.dstack([IMAGE, WHITE]), BINARY, ""),
        ("x.png", np.dstack([IMAGE, WHITE // 2 + 40]), "[a, b]", "threshold: 128"),
        ("x.png", ROWS * 9, "[a, b]", "classes: {9: B, 0: a}"),
        ("x.png", WHITE, "{255: b, 0: a}", "classes: [b, a], threshold: 255"),
        ("x.jpg", WHITE, "[a, b]", "threshold: 128"),
        ("x.webp", WHITE, BINARY, "threshold: 128"),
        ("x.tif", ROWS * np.float32(0.8) + np.float32(0.1), "[a, b]", "threshold: 0.5"),
        ("x.tif", ROWS.astype(np.int32) * 70000 - 1, "[a, b]", "classes: {-1: a, 69999: b}"),
    ],
)
def test_a_mask_is_read(name, mask, classes, keys):
    save(f"lab/{name}", mask)
    assert np.array_equal(read(classes, keys), ROWS)


def test_masks_that_other_libraries_write():
    Path("lab").mkdir()
    Path("lab/x.pgm").write_bytes(b"P5 64 48 2\n" + ROWS.tobytes())
    assert np.array_equal(read("[a, b]"), ROWS)
    Path("lab/x.pgm").unlink()
    for mask in (ROWS > 0, ROWS.astype(np.uint32), ROWS.astype(np.int64), ROWS.astype(np.float64)):
        tifffile.imwrite("lab/x.tif", mask)
        assert np.array_equal(read("[a, b]"), ROWS), mask.dtype


@pytest.mark.parametrize(
    ("void", "keys", "tags"), [(-1, "ignore: -1", []), (77, "ignore: rest", []), (-9, "", [(42113, 2, 0, "-9")])]
)
def test_ignored_values(void, keys, tags):
    Path("lab").mkdir()
    mask = ROWS.astype(np.int16)
    mask[:4] = void
    tifffile.imwrite("lab/x.tif", mask, extratags=tags)
    assert np.array_equal(read("[a, b]", keys), np.where(mask == void, 255, ROWS))


@pytest.mark.parametrize(
    ("name", "mask", "classes", "keys", "message"),
    [
        ("x.jpg", WHITE, BINARY, "", "smoothed it. Add `threshold"),
        ("x.webp", WHITE, BINARY, "ignore: rest", "smoothed it. Add `threshold"),
        ("x.png", ROWS, "[a, b]", "threshold: 128", "no value above 1"),
        ("x.png", ROWS, "[a, b, c]", "threshold: 128", "threshold parts two classes"),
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
    save("lab/x.webp", np.where(np.arange(64) < 3, 255, ROWS).astype(np.uint8), lossless=True)
    save("lab/y.png", WHITE)
    save("img/y.png", IMAGE)
    assert np.array_equal(read("[a, b]")[:, 3:], ROWS[:, 3:])


def test_each_set_has_its_own_encoding():
    for folder, mask in {"one": WHITE, "two": 1 - ROWS}.items():
        save(f"{folder}/x.png", IMAGE)
        save(f"{folder}-masks/x.png", mask)
    sets = f"- {{images: one, labels: one-masks, classes: {BINARY}}}\n"
    sets += "- {images: two, labels: two-masks, classes: [b, a]}"
    source = load(f"classes: [a, b]\nsource:\n{sets}").source
    assert list(source.label_digests) == ["one/x.png", "two/x.png"] and np.array_equal(labels_of(source), [ROWS] * 2)


def test_digests_follow_the_classes_and_not_the_file():
    save("img/x.png", IMAGE)
    save("lab/x.png", ROWS)
    first = load(f"classes: [a, b]\n{ONE_SET}").source
    save("lab/x.png", ROWS.astype(np.uint16))
    save("img/x.png", IMAGE[::-1])
    assert load().source.label_digests == first.label_digests and load().source.image_digests != first.image_digests
    assert load(f"classes: [a, b]\n{ONE_SET[:-1]}, classes: [b, a]}}").source.label_digests != first.label_digests


@pytest.mark.parametrize("void", [255, 0])
def test_gta_labels_that_were_converted_in_place_are_named(void):
    build("gta2cs")
    for i in range(3):
        rows = TRAIN_IDS[frame(i)[1]]
        save(f"data/gta/labels/{i + 1:05}.png", np.where(rows == 255, void, rows).astype(np.uint8))
    catalogue = Catalogue(DataConfig(source="gta"))
    assert "00001.png holds train ids" in survey_role(catalogue, "source").problems[0]
    for path in list(Path("data/gta/labels").iterdir()):
        path.rename(path.with_name(f"{path.stem}_labelTrainIds.png"))
    assert not survey_role(catalogue, "source").problems
