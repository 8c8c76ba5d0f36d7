"""copt-ask: which points it draws, and its page in a real browser."""

import base64
import csv
import io
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import ok, refused
from PIL import Image
from samples import DATA_FILE, TRAIN, class_set, files_below, own_data, random_model, save, scene

from copt_uda.train.ask import asker
from copt_uda.train.scoring.evaluation import Evaluation
from copt_uda.train.scoring.request import Request

CHROMIUM = os.environ.get("COPT_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
ASK = "copt-ask model.safetensors --data data.yaml"


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()
    random_model(classes=class_set((0, 1, 7)), size=(64, 48), window=32)


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def places(path):
    return {(row["image"], int(row["x"]), int(row["y"])) for row in rows_of(path)}


def test_a_run_without_val_names_the_command_which_asks_about_its_own_target():
    Path("data.yaml").write_text(DATA_FILE[: DATA_FILE.index("val:")])
    command = ok(f"{TRAIN} --steps 2 --out run").out.splitlines()[-1].partition(": ")[2]
    ok(command)
    rows = rows_of("ask/points.csv")
    assert len(places("ask/points.csv")) == 300 and list(rows[0]) == ["image", "x", "y", "class", "weight"]
    assert {row["class"] for row in rows} == {""} and {row["image"] for row in rows} == {"0.png", "1.png", "2.png"}
    assert "no answers" in refused_with("ask/points.csv")

    before = files_below("ask")
    assert "--out ask-2 --seed 2" in refused(command) and files_below("ask") == before
    assert "1 to 1,000" in refused("copt-ask run --points 1001 --out more")
    ok(f"{command} --out again")
    ok(f"{command} --out other --seed 1")
    assert places("again/points.csv") == places("ask/points.csv") != places("other/points.csv")


def refused_with(points):
    Path("other.yaml").write_text(DATA_FILE.replace("images: night", f"images: night, labels: {points}"))
    return refused("copt-data check --data other.yaml")


def test_the_weights_give_unbiased_areas_though_few_cells_are_looked_at(monkeypatch):
    monkeypatch.setattr(asker, "TARGET_CELLS", 6)
    save("night/2.png", scene(5, (96, 72))[0])
    drawer = asker.Asker(Evaluation(Request(Path("model.safetensors"), None, "data.yaml", {}), "cpu"))
    points = [point for seed in range(120) for point in drawer.points(12, seed)]
    assert max(point.weight for point in points) > 3 * min(point.weight for point in points)
    for image, pixels in enumerate([64 * 48, 64 * 48, 96 * 72]):
        assert sum(point.weight for point in points if point.image == image) / 120 == pytest.approx(pixels, rel=0.15)
    assert sum(point.weight for point in points if point.x < 20) / 120 == pytest.approx(20 * 168, rel=0.15)


def test_a_mosaic_is_asked_about_only_where_it_has_data_and_no_answer():
    image = np.zeros((700, 900, 3), np.uint8)
    image[300:310, 500:510] = scene(0, (10, 10))[0]
    tifffile.imwrite("mosaic.tif", image, extratags=[(42113, "s", 0, "0", True)])
    Path("points.csv").write_text(
        "image,x,y,class\n"
        + "".join(f"mosaic.tif,{500 + i % 10},{300 + i // 10},{'car' if i % 2 else 'ignore'}\n" for i in range(50))
    )
    start = "classes: [road, car, person]\nframing: tiles\n"
    Path("data.yaml").write_text(start + "target: {images: mosaic.tif, labels: points.csv}")
    random_model(classes=class_set((0, 1, 2)), size=None, window=32)
    ok(f"{ASK} --points 50")
    assert places("ask/points.csv") == {("mosaic.tif", x, y) for x in range(500, 510) for y in range(305, 310)}
    assert "only 50 places" in refused(f"{ASK} --points 51 --out more")

    ok("copt-train --data data.yaml --init model.safetensors --steps 1 --out run --set report=false")
    Path("data.yaml").write_text(start + "target: {images: mosaic.tif}")
    ok("copt-ask run --points 50 --out remembered")
    assert places("remembered/points.csv") == places("ask/points.csv")


def test_the_names_of_several_sets_images_are_read_back():
    shutil.copytree("night", "extra/night")
    sets = "[{images: night LABELS}, {images: extra/night LABELS}, {images: val/images/0.png LABELS}]"
    start = DATA_FILE.replace("val/masks", "absent").replace("{images: night}", sets)
    Path("data.yaml").write_text(start.replace("LABELS", ""))
    ok(ASK)
    Path("points.csv").write_bytes(Path("ask/points.csv").read_bytes().replace(b",,", b",car,"))
    Path("data.yaml").write_text(start.replace("LABELS", ", labels: points.csv").replace("absent", "val/masks"))
    target = json.loads(ok("copt-data check --data data.yaml --json").out)["target"]
    assert target["labelled"] == 7 and target["pixels"]["car"] == 100


def test_a_hundred_points_in_pure_noise_take_under_10_mb():
    save("night/0.png", np.random.default_rng(0).integers(0, 256, (500, 500, 3), np.uint8))
    Path("data.yaml").write_text("classes: [road, car, person]\ntarget: {images: night/0.png}")
    random_model(classes=class_set((0, 1, 2)), size=None, window=224)
    ok(ASK)
    assert Path("ask/index.html").stat().st_size < 10_000_000


def test_both_pictures_show_the_point_where_the_marker_is():
    y, x = np.indices((240, 250), np.uint8)
    save("ramp/a.png", np.dstack([x, y, 0 * x]))
    Path("data.yaml").write_text("classes: [road, car, person]\ntarget: {images: ramp}")
    random_model(classes=class_set((0, 1, 2)), size=(125, 120), window=32)
    ok(f"{ASK} --points 20")
    questions = json.loads(re.search(r"const questions = (.*);", Path("ask/index.html").read_text("utf-8"))[1])
    for question, row in zip(questions, rows_of("ask/points.csv"), strict=True):
        inside = 8 < int(row["x"]) < 242 and 8 < int(row["y"]) < 232  # JPEG blurs the grey beyond the edge
        for kind, (across, down) in {"wide": (question["x"], question["y"]), "close": (0.5, 0.5)}.items():
            picture = Image.open(io.BytesIO(base64.b64decode(question[kind].partition(",")[2])))
            shown = picture.getpixel((int(across * picture.width), int(down * picture.height)))
            assert not inside or shown[:2] == pytest.approx((int(row["x"]), int(row["y"])), abs=3)


@pytest.fixture
def page():
    if not CHROMIUM:
        pytest.skip("there is no browser: install chromium, or name one in COPT_TEST_BROWSER")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, errors = browser.new_context(offline=True, viewport={"width": 360, "height": 640}).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        yield page
        browser.close()
    assert not errors


def test_the_page_from_the_first_key_to_a_corrected_model(page):
    names = ["=1+1", '</script><img src=x onerror="alert(1)">; "b", c', "07"]
    shutil.move("night", "old")
    save("night/=cmd, <b>é.png", scene(0)[0])
    Path("data.yaml").write_text(json.dumps({"classes": names, "target": {"images": "night"}}))
    random_model(classes=type(class_set((0, 1, 2)))(tuple(names), ((9, 9, 9),) * 3, (0, 1, 2)), window=32)
    ok(f"{ASK} --points 6")
    page.goto(Path(shutil.copy("ask/index.html", "copied.html")).absolute().as_uri())
    assert page.inner_text("#name") == "=cmd, <b>é.png" and page.locator("img").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 360 and page.is_disabled("#undo")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    page.keyboard.press("1")
    page.get_by_role("button", name=names[1]).click()
    for key in ("Space", "1", "Backspace", "x", "Control+1"):
        page.keyboard.press(key)
    page.reload()
    assert page.inner_text("#count") == "3 of 6 answered" and page.is_hidden("#next")
    page.keyboard.press("3")
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == "points.csv"
    asked = places("ask/points.csv")
    download.value.save_as("ask/points.csv")
    rows = rows_of("ask/points.csv")
    assert [row["class"] for row in rows] == ["'=1+1", names[1], "ignore", "'07", "", ""]
    assert places("ask/points.csv") == asked and rows[0]["image"] == "'=cmd, <b>é.png"

    for _ in range(3):
        page.keyboard.press("2")
    assert page.is_hidden("#question") and page.inner_text("#count") == "6 of 6 answered"
    train, score = (page.text_content(f"#for-{role} + pre") for role in ("target", "val"))
    Path("data.yaml").write_text(f"classes: {json.dumps(names)}\n{page.text_content('#for-val')}")
    assert json.loads(ok(f"{score} --json").out)["points"] == dict.fromkeys(names, 1)
    Path("data.yaml").write_text(f"classes: {json.dumps(names)}\n{page.text_content('#for-target')}")
    assert "Preset correction" in ok(f"{train} --steps 1 --set report=false").out
