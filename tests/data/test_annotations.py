"""COCO, LabelMe and YOLO labels."""

import base64
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from commands import ok
from data_files import check, labels_of, load
from PIL import Image
from pycocotools import mask as run_lengths
from samples import TINY, metrics, save, scene

from copt_uda import UserError
from copt_uda.train.data.labels import shapes

CLASSES = "classes: [ground, car, traffic light]\n"
COCO, FOLDER = (f"{CLASSES}source: {{images: img, labels: {labels}}}" for labels in ("coco.json", "lab"))
LARGE, SMALL = [8, 4, 40, 4, 40, 30, 8, 30], [16, 10, 24, 10, 24, 20, 16, 20]
EXPECTED = np.zeros((48, 64), np.uint8)
EXPECTED[4:30, 8:40], EXPECTED[10:20, 16:24] = 1, 2
RING = np.asfortranarray(EXPECTED == 1, np.uint8)
PACKED = {"size": [48, 64], "counts": run_lengths.encode(RING)["counts"].decode()}
RUNS = np.diff(np.flatnonzero(np.r_[1, np.diff(RING.ravel("F")), 1])).tolist()


@pytest.fixture(autouse=True)
def _images():
    for i, name in enumerate("ab"):
        save(f"img/{name}.png", scene(i)[0])
    Path("lab").mkdir()


def coco(*annotations, image=None, encoding="utf-8"):
    content = {
        "images": [
            {"id": 5, "file_name": "C:\\export\\A.png", "width": 64, "height": 48} | (image or {}),
            {"id": 6, "file_name": "b.png", "width": 64, "height": 48},
        ],
        "categories": [{"id": 3, "name": "Car"}, {"id": 1, "name": "traffic_light"}, {"id": 9, "name": "dog"}],
        "annotations": [{"id": 70 + i, "image_id": 5, "category_id": 3} | a for i, a in enumerate(annotations)],
    }
    Path("coco.json").write_text(json.dumps(content), encoding=encoding)


LIGHT = {"category_id": 1, "segmentation": [SMALL]}


@pytest.mark.parametrize(
    "annotations",
    [
        [{"segmentation": [LARGE, [1, 1, 5, 5]]}, LIGHT],
        [LIGHT, {"segmentation": [LARGE], "iscrowd": 1}],
        [LIGHT, {"segmentation": [LARGE]}],
        [LIGHT, {"segmentation": PACKED}],
        [LIGHT, {"segmentation": {"size": [48, 64], "counts": RUNS}}],
        [{"segmentation": [LARGE, SMALL]}, LIGHT | {"segmentation": SMALL}],
    ],
)
def test_coco(annotations):
    coco(*annotations, encoding="utf-8-sig")
    save("img/unlisted.png", scene(3)[0])
    assert np.array_equal(labels_of(load(COCO).source), [EXPECTED, 0 * EXPECTED])


@pytest.mark.parametrize("share", [0.001, 0.05, 0.5, 0.999, 1])
def test_packed_run_lengths_of_any_size_are_read_as_pycocotools_wrote_them(share):
    mask = np.asfortranarray(np.random.default_rng(0).random((48, 64)) < share, np.uint8)
    coco({"segmentation": PACKED | {"counts": run_lengths.encode(mask)["counts"].decode()}})
    assert mask.any() and np.array_equal(labels_of(load(COCO).source)[0], mask)


@pytest.mark.parametrize(
    ("keys", "index"), [("ignore: dog", 255), ("ignore: rest", 255), ("classes: {Dog: background}", 0)]
)
def test_other_categories_are_ignored_or_renamed(keys, index):
    coco({"segmentation": [LARGE]}, LIGHT | {"category_id": 9})
    labels = labels_of(load(f"{COCO[:-1]}, {keys}}}".replace("ground,", "background,")).source)
    assert np.array_equal(labels[0], np.where(EXPECTED == 2, index, EXPECTED))


@pytest.mark.parametrize("shape", [[LARGE], PACKED])
@pytest.mark.parametrize("drawn", ["stored", "upright"])
def test_coco_shapes_of_a_turned_photos_stored_size(shape, drawn):
    (exif := Image.Exif())[0x0112] = 6
    save("img/a.png", scene(0)[0], exif=exif)
    coco({"segmentation": shape}, LIGHT)
    scaled = np.asarray(Image.fromarray(EXPECTED).resize((48, 64), Image.Resampling.NEAREST))
    labels = labels_of(load(f"masks_drawn: {drawn}\n{COCO}").source)[0]
    assert np.array_equal(labels, np.rot90(EXPECTED, -1) if drawn == "stored" else scaled)


def test_a_run_takes_coco_labels_and_a_target_image_without_annotations_is_unlabelled():
    coco({"segmentation": [LARGE]}, LIGHT)
    data = load(COCO + "\ntarget: {images: img, labels: coco.json}\nval: {images: img, labels: coco.json}")
    assert list(data.labelled.label_digests) == ["a.png"] and len(data.target.split.samples) == 2
    ok(f"copt-train --data data.yaml --method source-only --steps 1 --out run {TINY}")
    assert list(metrics("run")["iou"]) == ["ground", "car", "traffic light"]


@pytest.mark.parametrize(
    ("annotation", "image", "message"),
    [
        ({"segmentation": [[0, 0, 640, 0, 640, 480]]}, {}, "annotation 70 lies outside"),
        ({"segmentation": [[65, 0, 66, 0, 66, 9]]}, {}, "annotation 70 .*lies outside"),
        ({"segmentation": [LARGE[:-1]]}, {}, "annotation 70 .*at least 3 points"),
        ({"segmentation": [["x"] * 6]}, {}, "annotation 70 .*at least 3 points"),
        ({"segmentation": 7}, {}, "annotation 70 .*neither polygons"),
        ({"segmentation": [], "bbox": [1, 1, 5, 5]}, {}, "annotation 70 has a box but no segmentation"),
        ({"segmentation": PACKED | {"counts": PACKED["counts"][:-3]}}, {}, "annotation 70 .*do not add up"),
        ({"segmentation": PACKED | {"counts": PACKED["counts"] + "99"}}, {}, "annotation 70 .*do not add up"),
        ({"segmentation": PACKED | {"counts": RUNS[:-1]}}, {}, "annotation 70 .*do not add up"),
        ({"segmentation": PACKED | {"size": [64, 48]}}, {}, "annotation 70 .*a mask of size"),
        (LIGHT | {"category_id": 9}, {}, "annotation 70 has the unknown class 'dog'. Name it under"),
        (LIGHT | {"category_id": 4}, {}, "annotation 70 has the category_id 4"),
        (LIGHT | {"image_id": 4}, {}, "annotation 70 has the image_id 4"),
        (LIGHT, {"width": 128}, "A.png the size 128×48, but it is 64×48"),
        (LIGHT, {"id": 6}, "two of its images have the id 6"),
        (LIGHT, {"file_name": "../outside.png"}, "lists ../outside.png, which img does not hold"),
    ],
)
def test_a_wrong_coco_entry_is_named(annotation, image, message):
    save("outside.png", scene(0)[0])
    coco(annotation, image=image)
    with pytest.raises(UserError, match=f"coco.json.*{message}"):
        load(COCO)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"images": [\n{"id', "cut off at line 2"),
        ("[]", "neither COCO JSON"),
        ("[" * 900_000, "too deeply"),
        (" " * 1_000_001, "1,000,000 bytes, the limit"),
    ],
    ids=range(4),
)
def test_a_file_that_is_not_coco(text, message, monkeypatch):
    monkeypatch.setattr(shapes, "MAX_BYTES", 1_000_000)
    Path("coco.json").write_text(text)
    with pytest.raises(UserError, match=message):
        load(COCO)


def labelme(*drawn, folder="lab", **more):
    entries = [dict(zip(("label", "shape_type", "points", "mask"), shape, strict=False)) for shape in drawn]
    content = {"shapes": entries, "imagePath": "../../elsewhere.png", "imageWidth": 64, "imageHeight": 48}
    Path(folder, "a.json").write_text(json.dumps(content | more))


def png(array):
    Image.fromarray(array).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


CORNERS = [[8, 4], [39, 4], [39, 29], [8, 29]]


@pytest.mark.parametrize("folder", ["lab", "img"])
@pytest.mark.parametrize(
    "car",
    [
        ("polygon", CORNERS),
        (None, CORNERS),
        ("oriented_rectangle", CORNERS),
        ("rectangle", [[39, 4], [8, 29]]),
        ("mask", CORNERS[::2], png(RING[4:30, 8:40])),
    ],
)
def test_labelme(car, folder):
    labelme(("car", *car), ("Traffic light", "rectangle", [[16, 10], [23, 19]]), folder=folder)
    data = load(FOLDER.replace("lab}", folder + "}"))
    assert np.array_equal(labels_of(data.source), [EXPECTED]) and "b.png in img has no label file" in data.notices[0]


def test_labelme_circles_holes_and_void():
    hole = ("_background_", "rectangle", [[30, 20], [33, 23]])
    labelme(("car", "circle", [[32, 24], [44, 40]]), hole, ("__ignore__", "rectangle", [[0, 0], [1, 1]]))
    (indices,) = labels_of(load(FOLDER).source)
    distance = np.hypot(*np.mgrid[-24:24, -32:32])
    assert (indices[:2, :2] == 255).all() and not indices[20:24, 30:34].any()
    assert (indices[(distance > 6) & (distance < 20)] == 1).all() and not (indices[distance > 21] == 1).any()


@pytest.mark.parametrize(
    ("shape", "more", "message"),
    [
        (("dog", "polygon", CORNERS), {}, "shape 1 has the unknown class 'dog'"),
        (("car", "polygon", CORNERS[:2]), {}, "shape 1 needs at least 3 points"),
        (("car", "cuboid", CORNERS), {}, "shape 1 is a 'cuboid'"),
        (("car", "rectangle", [[100, 100], [200, 200]]), {}, "shape 1 lies outside"),
        (("car", "mask", CORNERS[::2], "AAAA"), {}, "shape 1 has a mask that is not a PNG"),
        (("car", "polygon", CORNERS), {"imageWidth": 640}, "drawn on an image of 640×48"),
    ],
)
def test_a_wrong_labelme_shape_is_named(shape, more, message):
    labelme(shape, **more)
    with pytest.raises(UserError, match=f"a.json.*{message}"):
        load(FOLDER)


@pytest.mark.parametrize(("first", "hole"), [("ground", 255), ("background", 0)])
def test_a_labelme_hole_is_undrawn_unless_background_is_a_class(first, hole):
    labelme(*((name, "rectangle", [[x, x], [40, 40]]) for x, name in enumerate([first, "car", "_background_"])))
    (indices,) = labels_of(load(FOLDER.replace("ground", first) + "\nundrawn: ignore").source)
    assert indices.diagonal()[[0, 1, 2, 45]].tolist() == [0, 1, hole, 255]


def test_slivers_are_ignored_only_where_the_first_class_is_drawn():
    halves = [[0, 0], [30, 47]], [[33, 0], [63, 47]]
    labelme(("car", "rectangle", halves[0]), ("traffic light", "rectangle", halves[1]))
    assert labels_of(load(FOLDER).source)[0][9, 30:34].tolist() == [1, 0, 0, 2]
    Path("lab/a.json").rename("lab/b.json")
    labelme(("ground", "rectangle", halves[0]), ("car", "rectangle", halves[1]))
    for _ in ("read", "cached"):
        source = load(FOLDER).source
        assert [labels[9, 30:34].tolist() for labels in labels_of(source)] == [[0, 255, 255, 1], [1, 255, 255, 2]]
        assert source.counts.sum(0).tolist() == [31 * 48, 62 * 48, 31 * 48]
    labelme(("ground", "rectangle", halves[0]), ("car", "rectangle", [[40, 0], [63, 47]]))
    with pytest.raises(UserError, match="undrawn: ignore"):
        load(FOLDER)


def yolo(number, polygon):
    """YOLO's points are the outermost pixels, not their edges."""
    polygon = np.subtract(polygon, [0, 0, 1, 0, 1, 1, 0, 1])
    return f"{number} " + " ".join(f"{value:.6f}" for value in np.divide(polygon, [64, 48] * 4)) + "\r\n"


def test_yolo():
    Path("lab/classes.txt").write_text("car\ntraffic light\n")
    Path("lab/a.txt").write_text(yolo(2, SMALL) + "\n" + yolo(1, LARGE), encoding="utf-8-sig")
    assert np.array_equal(labels_of(load(FOLDER).source), [EXPECTED, 0 * EXPECTED])
    Path("lab/a.txt").write_text(yolo(1, SMALL) + yolo(0, LARGE))
    with pytest.raises(UserError, match=r"give the set `classes: \[car, traffic light\]`"):
        load(FOLDER)
    assert np.array_equal(labels_of(load(FOLDER[:-1] + ", classes: [car, traffic light]}").source)[0], EXPECTED)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0.5 0.5 0.2 0.2", "is a box"),
        ("1 0.5 0.5 0.2 0.2 0.9", "is a box"),
        ("1 0.1 0.1 0.5", "needs at least 3 points"),
        ("1 0.1 0.1 0.5 0.1 nan 0.5", "needs at least 3 points"),
        ("1 8 4 40 4 40 30", "lies outside"),
        ("3 0.1 0.1 0.5 0.1 0.5 0.5", "has the unknown class 3"),
        ("car 0.1 0.1 0.5 0.1 0.5 0.5", "starts with 'car'"),
    ],
)
def test_a_wrong_yolo_line_is_named(line, message):
    Path("lab/a.txt").write_text(yolo(1, LARGE) + line)
    with pytest.raises(UserError, match=f"a.txt: line 2 {message}"):
        load(FOLDER)


def test_yolo_polygons_match_opencv():
    rng, expected, lines = np.random.default_rng(0), np.zeros((48, 64), np.uint8), []
    for left in (2, 22, 42):
        angles = np.sort(rng.uniform(0, 2 * np.pi, 9))
        points = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.4, 1, (9, 1)) * (9, 20) + (left + 9, 24)
        points = points.astype(int) + 0.5
        cv2.fillPoly(expected, [points.astype(np.int32)], 1)
        lines.append("1 " + " ".join(map(str, (points / (64, 48)).ravel())))
    Path("lab/a.txt").write_text("\n".join(lines))
    assert np.array_equal(labels_of(load(FOLDER).source)[0], expected)


def test_a_yolo_box_of_an_ignored_class_is_ignored_pixels():
    Path("lab/a.txt").write_text(yolo(1, LARGE) + "2 0.875 0.75 0.125 0.25")
    labels = labels_of(load(FOLDER + "\nignore: traffic light").source)[0]
    assert (labels[30:42, 52:60] == 255).all() and np.array_equal(labels == 1, EXPECTED > 0)


def test_images_without_a_yolo_file():
    def counted(keys="", top=""):
        data = load(f"{top}\n{FOLDER[:-1]}, {keys}}}\ntarget: {{images: img, labels: lab, {keys}}}")
        return len(data.source.split.samples), len(data.labelled.split.samples)

    save("img/c.png", scene(2)[0])
    Path("lab/a.txt").write_text(yolo(1, LARGE) + yolo(2, SMALL))
    assert "Of 3 images, 2 images in img (b.png, c.png) have no file in lab. If" in check(FOLDER)["problems"][0]
    assert counted("empty: background") == (3, 3) and counted(top="empty: background") == (3, 1)
    assert counted("empty: Unlabeled") == counted("undrawn: ignore") == (1, 1)
    Path("lab/b.txt").touch()
    assert "add `empty: background`" in check(FOLDER)["problems"][0]
    Path("lab/c.txt").touch()
    assert counted() == (3, 3)


def test_a_coco_name_in_another_cameras_folder_means_no_image():
    for name in "ab":
        Path("img/cam1").mkdir(exist_ok=True)
        Path(f"img/{name}.png").rename(f"img/cam1/{name}.png")
    coco(LIGHT, image={"file_name": "export/cam2/a.png"})
    assert "lists export/cam2/a.png" in check(COCO)["problems"][0]
    coco(LIGHT, image={"file_name": "export/a.png"})
    assert list(load(COCO).source.label_digests) == ["cam1/a.png", "cam1/b.png"]
