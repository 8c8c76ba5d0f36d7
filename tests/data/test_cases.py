"""Small data sets of one photo and one mask, each in a form that is easy to misread."""

import json
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from data_files import check, labels_of, load
from PIL import Image

from copt_uda.io.images import read_picture

CASES = Path(__file__).parent / "cases"
RIGHT = {"background": 5144, "thing": 1000}
MASK = np.asarray(Image.open(CASES / "mask.png")) > 0
needs_gdal = pytest.mark.skipif(not shutil.which("gdal_create"), reason="GDAL's programs are not installed")


def copy_case(case):
    shutil.copytree(CASES / case, ".", dirs_exist_ok=True)
    return Path("data.yaml").read_text()


@pytest.mark.parametrize(
    ("case", "background"),
    [
        ("tiff-planar", 5144),
        ("tiff-three-bands", 5144),
        ("suffix-one-folder", 5144),
        ("suffix-on-image", 5144),
        ("negative-ignore", 4632),
        ("tiff-nodata", 4568),
        ("same-stem", 5144),
        ("percent-names", 5144),
        ("ignore-by-name", 4904),
        ("box-of-ignored-class", 5144 - 12 * 10),
    ],
)
def test_a_case_is_read(case, background):
    found = check(data=CASES / case / "data.yaml")
    assert not found["problems"] and found["source"]["pixels"] == RIGHT | {"background": background}
    assert (found["source"]["images"], found["target"]["images"], found["target"]["labelled"]) == (2, 2, 0)
    if case == "tiff-nodata":
        assert found["source"]["range"] == [0.75, 17.375]
    elif case.startswith("tiff"):
        assert np.array_equal(read_picture(CASES / case / "img/1.tif").pixels, Image.open(CASES / "photo.png"))
    assert any("by the rule" in notice for notice in found["notices"]) == case.startswith("suffix")


@pytest.mark.parametrize(
    ("case", "message", "classes", "more"),
    [
        ("binary-255", "{0: background, 255: thing}", "{0: background, 255: thing}", ""),
        ("binary-mixed", "2.png differ in kind", "{0: background, 1: thing, 255: thing}", ""),
        ("palettes-differ", "palette of lab/2.png", '{"#000000": background, "#c80000": thing}', ""),
        (
            "soft-edges",
            "smoothed: its edges hold 22 values between labels. Add `threshold",
            "[background, thing]",
            ", threshold: 128",
        ),
    ],
)
def test_a_case_is_refused_with_a_fix_that_works(case, message, classes, more):
    copy_case(case)
    found = check()
    assert message in found["problems"][0] and not any("never occur" in notice for notice in found["notices"])
    for indices in labels_of(load(f"classes: {classes}\nsource: {{images: img, labels: lab{more}}}").source):
        assert np.count_nonzero(indices != MASK) == (4 if more else 0)  # smoothing has rounded the corners


def test_the_smaller_coco_shape_lies_on_top():
    copy_case("covered-objects")
    assert np.array_equal(np.equal(labels_of(load().source), 2), [MASK, MASK])


@pytest.mark.parametrize("case", ["thin-yolo", "yolo-confidence"])
def test_yolo_polygons_are_drawn_as_by_opencv(case):
    copy_case(case)
    expected = np.zeros((48, 64), np.uint8)
    for line in Path("lab/1.txt").read_text().splitlines():
        points = np.array(line.split()[1:9], float).reshape(4, 2) * (64, 48)
        cv2.fillPoly(expected, [points.round().astype(np.int32)], 1)
    assert expected.sum() == {"thin-yolo": 3 * 49, "yolo-confidence": 26 * 21}[case]
    assert np.array_equal(labels_of(load().source), [expected, expected])


@pytest.mark.parametrize(
    ("case", "message", "key", "images", "pixels"),
    [
        ("no-background", "`undrawn: ignore`", "undrawn: ignore", 2, {"thing": 1092, "other": 286}),
        ("no-background", "`undrawn: NAME`", "undrawn: Other", 2, {"thing": 1092, "other": 5052}),
        ("strokes", "`undrawn: ignore`", "undrawn: ignore", 2, {"ground": 300, "thing": 280}),
        ("unfinished-export", "`empty: unlabelled`", "empty: unlabelled", 2, RIGHT),
        ("unfinished-export", "`empty: background`", "empty: background", 8, RIGHT | {"background": 23576}),
        ("coco-turned-photo", "`masks_drawn: upright`", "masks_drawn: upright", 2, RIGHT),
    ],
)
def test_a_case_needs_a_key_at_the_top_or_in_its_set(case, message, key, images, pixels):
    text = copy_case(case)
    (problem,) = check()["problems"]
    assert message in problem
    for fixed in (f"{text}\n{key}", text.replace("}", f", {key}}}", 1)):
        source = load(fixed).source
        assert dict(zip(source.split.classes.names, source.counts.sum(0), strict=True)) == pixels
        assert len(source.split.samples) == images
    if case == "coco-turned-photo":
        assert np.array_equal(labels_of(source), [MASK, MASK])


def test_a_background_class_is_added_as_advised():
    text = copy_case("no-background")
    assert (
        "`background` first in the top-level `classes`, and give the set `classes: [thing, other]`"
        in check()["problems"][0]
    )
    text = text.replace("[thing", "[background, thing").replace("lab}", "lab, classes: [thing, other]}")
    assert load(text).source.counts.sum(0).tolist() == [6144 - 1092 - 286, 1092, 286]


@pytest.mark.parametrize(
    ("case", "message", "key", "thing"),
    [
        ("other-camera", "cam1/0.png in img has no mask", "exclude: [cam1/0.png, cam2]", 500),
        ("listed-twice", "lists 2.png more than once. Export one annotator's", "exclude: 2.png", 500),
        ("file-per-channel", "the channels of one image", 'include: "*_0000.*"', 1000),
        ("folder-per-class", "a folder for each class", None, None),
        ("page-per-class", "pages", None, None),
        ("mask-south-up", "lies on another grid", None, None),
    ],
)
def test_a_case_is_refused_for_its_true_cause(case, message, key, thing):
    text = copy_case(case)
    assert message in check()["problems"][-1]
    if key:
        assert load(text.replace("}", f", {key}}}", 1)).source.counts[:, 1].sum() == thing


@needs_gdal
def test_a_mask_is_laid_on_its_images_grid_as_advised():
    copy_case("mask-south-up")
    for number in (1, 2):
        subprocess.run(check()["problems"][0].splitlines()[0].partition("place: ")[2], shell=True, check=True)
        Path("NEW.tif").replace(f"lab/{number}.tif")
    assert np.array_equal(labels_of(load().source), [MASK, MASK])


@needs_gdal
@pytest.mark.parametrize(("classes", "undrawn"), [("[building, field]", 255), ("[building, field, other]", 2)])
def test_geojson_is_burnt_in_as_advised(classes, undrawn):
    copy_case("mask-south-up")
    shutil.rmtree("lab")
    Path("img/2.tif").unlink()
    expected, features = np.full((48, 64), undrawn), []
    for value, (name, left, right) in enumerate([("building", 15, 40), ("field", 45, 60)]):
        expected[10:30, left:right] = value
        ring = [[5e5 + 10 * x, 4e6 - 10 * y] for x, y in [(left, 10), (right, 10), (right, 30), (left, 30), (left, 10)]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": {"kind": name}, "geometry": geometry})
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    Path("my map.geojson").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    (advice,) = check(f"classes: {classes}\nsource: {{images: img, labels: my map.geojson}}")["problems"]
    create, burn = (line.replace("MASK", "lab/1") for line in advice.splitlines() if "gdal_" in line)
    lines = ["mkdir lab", create.replace("IMAGE", "img/1").replace("UNDRAWN", str(undrawn))]
    for value, name in enumerate(["building", "field"]):
        lines.append(burn.replace("FIELD", "kind").replace("NAME", name).replace("VALUE", str(value)))
    subprocess.run(" && ".join(lines), shell=True, check=True)
    assert np.array_equal(
        labels_of(load(f"classes: {classes}\nsource: {{images: img, labels: lab}}").source), [expected]
    )


def test_a_mask_on_its_images_grid_may_state_it_in_another_way():
    copy_case("mask-south-up")
    for number, east in ((1, 5e5 + 20), (2, 5e5 + 30)):
        tags = [(33550, 12, 3, (10, 10, 0)), (33922, 12, 6, (2, 0, 0, east, 4e6, 0))]
        tifffile.imwrite(f"lab/{number}.tif", MASK.astype(np.uint8), extratags=tags)
    (problem,) = check()["problems"]
    assert problem.startswith("lab/2.tif lies on another grid") and "lab/1.tif" not in problem
