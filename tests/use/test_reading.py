"""Every way of using a model reads a file alike, or refuses it."""

import csv
import json
import os
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import call, ok, refused
from PIL import Image, ImageSequence
from samples import TRAIN, class_set, own_data, random_model, save, scene

from copt_uda import Segmenter, UserError
from copt_uda.inference.model_file import save_model
from copt_uda.io.depth import ModelRanges
from copt_uda.io.images import read_header, read_picture

IMAGE, LABELS = scene(0)
GREY = IMAGE[:, :, 0]
VAL = "classes: [road, car, person]\nval: {images: img, labels: lab}\n"
EVAL = "copt-eval model.safetensors --data data.yaml --json"


def model_with(*ranges):
    model = random_model(classes=class_set((0, 1, 2)))
    model = replace(model, preprocessing=model.preprocessing.with_ranges(ModelRanges(ranges)))
    save_model(model, Path("model.safetensors"))
    return Segmenter(model)


@pytest.mark.parametrize("seed", range(12))
def test_scoring_and_prediction_give_the_same_good_mask_or_name_the_range(seed):
    rng = np.random.default_rng(seed)
    cameras = [(0, 16), (0, 256), (30000, 8), (200, 1)]  # black, and the step between grey levels
    ranges = [(black, black + 255 * step) for black, step in cameras]
    known = rng.permutation(4)[: 1 + seed % 2].tolist()
    camera = known[-1] if seed % 3 == 0 else int(rng.integers(4))
    model = model_with(*(ranges[i] for i in known))
    image = scene(seed)[0][:, :, 0]
    good = model.predict(image)
    samples = (cameras[camera][0] + cameras[camera][1] * image.astype(int)).astype(rng.choice(["u2", "f4"]))
    save("img/a.tif", samples)
    save("lab/a.png", good)
    Path("data.yaml").write_text(VAL)
    option = ""
    if camera not in known:
        named = "{} to {}".format(*ranges[known[0]])
        assert named in refused("copt-predict model.safetensors img") and named in refused(EVAL)
        with pytest.raises(UserError, match=named):
            model.predict(samples)
        option = "--range {},{}".format(*ranges[camera])
        model = Segmenter.load("model.safetensors", range=ranges[camera])
        Path("data.yaml").write_text(f"{VAL}range: {list(ranges[camera])}")
    ok(f"copt-predict model.safetensors img {option}")
    for mask in (Image.open("predictions/a.png"), *map(model.predict, ["img/a.tif", Image.open("img/a.tif"), samples])):
        assert np.array_equal(mask, good)
    assert json.loads(ok(EVAL).out)["miou"] == 100 and len(np.unique(good)) > 1


def test_scoring_keeps_the_models_windows_unless_told_otherwise():
    model = random_model(classes=class_set((0, 1, 2)), size=None, window=32)
    model.preprocessing.overlap = 0.0625
    save_model(model, Path("model.safetensors"))
    save("img/a.png", IMAGE)
    save("lab/a.png", Segmenter(model).predict(IMAGE))
    Path("data.yaml").write_text(VAL)
    assert json.loads(ok(EVAL).out)["miou"] == 100 > json.loads(ok(f"{EVAL} --set data.overlap=null").out)["miou"]


def test_the_refusals_own_example_works_and_a_model_without_a_range_goes_by_bit_depth():
    model = model_with()
    assert np.abs(model.read(GREY * np.uint16(16))[:, :, 0] - GREY.astype(int)).max() <= 1
    save("a.png", 30000 + GREY.astype(np.uint16))
    (option,) = re.findall(r"--range \S+", refused("copt-predict model.safetensors a.png"))
    ok(f"copt-predict model.safetensors a.png {option}")
    assert "black the lower" in refused("copt-predict model.safetensors a.png --out other --range 9,1")
    assert "such as 0,4095" in refused("copt-predict model.safetensors a.png --out other --range 12bit")


@pytest.mark.parametrize(
    ("pages", "options", "bands"),
    [
        (np.stack([GREY] * 5), {}, None),
        (np.stack([IMAGE] * 2), {"photometric": "rgb"}, [1, 2, 3]),
        (np.stack([GREY] * 5), {"imagej": True, "truncate": True}, None),
        (np.stack([GREY] * 5), {"imagej": True, "metadata": {"axes": "TYX"}}, [1]),
        (np.stack([GREY] * 5), {"ome": True, "metadata": {"axes": "ZYX"}}, [1]),
        (np.stack([[GREY] * 2] * 5), {"imagej": True, "metadata": {"axes": "ZCYX"}}, [2]),
        (np.stack([GREY] * 16), {"volumetric": True, "tile": (16, 16, 16)}, None),
    ],
)
def test_a_stack_is_refused(pages, options, bands):
    tifffile.imwrite("a.tif", pages, **options)
    for read in (read_header, read_picture):
        with pytest.raises(UserError, match=r"a\.tif has several pages"):
            read(Path("a.tif"), bands=bands)


def test_pyramids_thumbnails_mask_pages_and_channels_are_one_image():
    with tifffile.TiffWriter("a.tif") as file:
        file.write(IMAGE, photometric="rgb")
        file.write(np.ones(GREY.shape, bool), subfiletype=4, photometric="mask")
        file.write(IMAGE[::2, ::2], photometric="rgb", subfiletype=1)
        file.write(IMAGE[:9, :9], photometric="rgb")
    tifffile.imwrite("b.tif", IMAGE.transpose(2, 0, 1)[::-1], imagej=True, metadata={"axes": "CYX"})
    assert np.array_equal(read_picture(Path("a.tif")).pixels, IMAGE)
    assert np.array_equal(read_picture(Path("b.tif"), bands=[3, 2, 1]).pixels, IMAGE)
    model = model_with()
    pages = [model.read(page)[:, :, 0] for page in ImageSequence.Iterator(Image.open("b.tif"))]
    assert np.array_equal(np.dstack(pages[::-1]), IMAGE)
    assert "several pages" in refused("copt-predict model.safetensors b.tif")


@pytest.mark.parametrize("folder", ["day/images", "day/masks"])
def test_training_refuses_a_stack_as_an_image_or_a_mask(folder):
    own_data()
    Path(folder, "0.png").unlink()
    tifffile.imwrite(f"{folder}/0.tif", np.stack([LABELS % 2] * 2))
    assert f"{folder}/0.tif has several pages" in refused(TRAIN)


def test_pillow_does_not_warn_of_an_image_within_the_limit():
    Path("a.pgm").write_bytes(b"P5 12000 12000 255 ")
    with warnings.catch_warnings(action="error"):
        assert read_header(Path("a.pgm")).size == (12000, 12000)


def test_file_names_that_are_not_utf_8():
    model, names = model_with(), [os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8")]
    for name in names:
        save(f"img/{name}.png", IMAGE)
        save(f"lab/{name}.png", LABELS)
    Path("data.yaml").write_text(VAL)
    for _ in range(2):
        ok("copt-predict model.safetensors img --overwrite --out", names[0])
    assert np.array_equal(Image.open(f"{names[0]}/{names[1]}.png"), model.predict(IMAGE))
    assert json.loads(ok(f"{EVAL} --per-image a.csv").out)["val"]["images"] == 2
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        assert len({row["image"] for row in csv.DictReader(file)}) == 2


def test_an_unfinished_runs_model_says_so(capsys, monkeypatch):
    own_data()
    ok(f"{TRAIN} --steps 1 --method source-only --out run")
    assert "not finished" not in ok("copt-predict run night").err
    Path("run/metrics.json").unlink()
    monkeypatch.setattr("copt_uda.inference.export.MAX_BYTES", 0)  # the export itself takes long
    for line in (
        "copt-predict run night --overwrite",
        "copt-eval run/model.safetensors",
        "copt-export run",
        "copt-label night --embeddings text.pt --model run",
        f"{TRAIN} --steps 1 --init run --out next",
    ):
        assert call(line).err.count("run has not finished") == 1, line
    Segmenter.load("run/source.safetensors")
    assert not capsys.readouterr().err
    Segmenter.load("run")
    assert "run has not finished" in capsys.readouterr().err
