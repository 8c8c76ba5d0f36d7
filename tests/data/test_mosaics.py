"""Large images, which are worked on in strips. Here an image of more than 100×100 pixels counts as large."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from commands import ok, refused
from data_files import check, load
from PIL import Image
from samples import SMALL_MODEL, TINY, class_set, metrics, random_model, scene

from copt_uda.classes import IGNORE
from copt_uda.inference import predict_files
from copt_uda.inference.preprocessing import resize_image
from copt_uda.io import large
from copt_uda.io.images import read_picture
from copt_uda.train.config.plan import architecture_of
from copt_uda.train.data.listing.split import Split
from copt_uda.train.data.sampling.batch import USED
from copt_uda.train.data.sampling.loader import Loader
from copt_uda.train.data.sampling.parts import labelled_parts, target_parts
from copt_uda.train.planning.layers import make_config
from copt_uda.train.planning.rules import Facts, resolve

IMAGE, LABELS = scene(0, (211, 157))
GEO = [(33550, 12, 3, (0.5, 0.5, 0)), (33922, 12, 6, (0, 0, 0, 4e5, 5e6, 0))]
NO_DATA = [*GEO, (42113, 2, 0, "0")]
ONE_FILE_EACH = """\
classes: [road, car, person]
source: {images: source.tif, labels: source-classes.tif}
target: {images: target.tif}
val: {images: target.tif, labels: target-classes.tif}
"""


def lower_the_limit(monkeypatch):
    monkeypatch.setattr(large, "LARGE_PIXELS", 100 * 100)
    monkeypatch.setattr(large, "STRIP_PIXELS", 5000)


def write_island(name, sea=800):
    """The image and its labels in a corner of a mosaic that is otherwise no-data."""
    margins = (sea, 0), (sea, 0)
    tifffile.imwrite(f"{name}.tif", np.pad(IMAGE, (*margins, (0, 0))), extratags=NO_DATA, compression="zlib")
    tifffile.imwrite(f"{name}-classes.tif", np.pad(LABELS, margins), extratags=GEO, compression="zlib")


def loader_of(text, preset="own-data-cpu"):
    data = load(text)
    settings = {**SMALL_MODEL, "data.crop": 32, "data.scale": 1, "teacher.start": 0}
    config = make_config(preset, data="data.yaml", method="mic", settings=settings)
    plan = resolve(config, Facts.of(data, "tiles"), torch.device("cpu"))
    return Loader(plan, data, architecture_of(plan).build(3))


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"planarconfig": "separate"},
        {"compression": "zlib", "rowsperstrip": 7},
        {"compression": "lzw", "tile": (64, 48)},
        {"compression": "zlib", "tile": (32, 32), "planarconfig": "separate"},
    ],
)
def test_a_large_tiff_reads_as_a_small_one_does(monkeypatch, kind, options):
    samples = np.dstack([IMAGE, IMAGE[:, :, 0]]).astype(kind) * (1 if kind is np.uint8 else 9)
    samples[:40, 30:] = 0
    stored = samples.transpose(2, 0, 1) if "planarconfig" in options else samples
    tifffile.imwrite(
        "a.tif", stored, photometric="minisblack", extratags=NO_DATA, **{"planarconfig": "contig", **options}
    )
    whole = read_picture(Path("a.tif"), bands=[4, 3, 2])
    lower_the_limit(monkeypatch)
    in_strips = read_picture(Path("a.tif"), bands=[4, 3, 2])
    assert not in_strips.pixels.flags.owndata and not whole.valid.all()
    assert np.array_equal(in_strips.pixels, whole.pixels) and np.array_equal(in_strips.valid, whole.valid)


@pytest.mark.parametrize("size", [(9, 5), (70, 500), (106, 370), (190, 1100), (211, 600), (300, 1256), (400, 2500)])
def test_a_large_image_is_resized_as_a_small_one_is(monkeypatch, size):
    tall = np.tile(IMAGE, (8, 1, 1))
    whole = resize_image(tall, size)
    lower_the_limit(monkeypatch)
    assert np.abs(resize_image(tall, size).astype(int) - whole).max() <= 1


def test_a_large_image_gets_the_results_of_a_small_one(monkeypatch):
    random_model(classes=class_set((0, 1, 7)), window=32)
    write_island("a", sea=150)
    ok("copt-predict model.safetensors a.tif --scale 1 --confidence --out whole")
    lower_the_limit(monkeypatch)
    monkeypatch.setattr("copt_uda.inference.model_file._PIXELS_AT_ONCE", {"cpu": 2 * 32 * 32})
    monkeypatch.setattr(predict_files, "OVERLAY_PIXELS", 50_000)
    ok("copt-predict model.safetensors a.tif --scale 1 --confidence --out strips --device cpu")
    for name in ("a.tif", "a_confidence.tif"):
        assert (tifffile.imread(f"whole/{name}") == tifffile.imread(f"strips/{name}")).mean() > 0.999
    assert (tifffile.imread("strips/a.tif")[:150] == 255).all() and Image.open("strips/a_overlay.jpg").size == (
        181,
        154,
    )


@pytest.mark.parametrize("preset", ["own-data-cpu", "gta2cs-512"])
def test_crops_and_parts_land_on_data_and_a_mosaic_is_decoded_once(monkeypatch, preset):
    lower_the_limit(monkeypatch)
    monkeypatch.setattr("copt_uda.train.data.sampling.decoded.MOST_BYTES", 0)
    write_island("source")
    write_island("target")
    loader, reads, read = loader_of(ONE_FILE_EACH, preset), [], Split.read_picture
    monkeypatch.setattr(Split, "read_picture", lambda *a: reads.append(a[1].name) or read(*a))
    for step in range(10):
        images = loader.batch(step).images
        for held in (images.labels != IGNORE, images.target_pixels == USED):
            assert held.flatten(1).any(1).all() and held.float().mean() > 0.4
    parts = list(labelled_parts(loader, loader.data.source, 6, "Source"))
    assert len(parts) > 3 and all((part.values != IGNORE).mean() > 0.2 for part in parts)
    parts = list(target_parts(loader, loader.data.target, 6, "Target"))
    assert len(parts) > 3 and all((part.values == USED).mean() > 0.2 for part in parts)
    assert reads == ["source.tif", "target.tif"]


def test_images_are_drawn_by_the_ground_that_they_have_data_for(monkeypatch):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    fine = [(33550, 12, 3, (0.25, 0.25, 0)), GEO[1]]
    for name, repeats, margin, tags in (("small", 1, 300, NO_DATA), ("fine", 2, 0, fine), ("mosaic", 2, 0, GEO)):
        image = np.pad(np.tile(IMAGE, (repeats, repeats, 1)), ((0, margin), (0, 0), (0, 0)))
        tifffile.imwrite(f"images/{name}.tif", image, extratags=tags)
        tifffile.imwrite(f"masks/{name}.tif", np.pad(np.tile(LABELS, (repeats, repeats)), ((0, margin), (0, 0))))
    loader = loader_of("classes: [a, b, c]\nsource: {images: images, labels: masks}\ntarget: {images: images}")
    drawn, decode = Counter(), loader.decoded

    def counted(survey, index):
        drawn[survey.split.labelled, survey.split.samples[index].name] += 1
        return decode(survey, index)

    monkeypatch.setattr(loader, "decoded", counted)
    for step in range(120):
        loader.batch(step)
    for labelled in (True, False):
        shares = [drawn[labelled, f"{name}.tif"] / 240 for name in ("small", "fine", "mosaic")]
        assert shares == pytest.approx([1 / 6, 1 / 6, 4 / 6], abs=0.08)


def test_one_file_in_each_role_trains_and_validates(monkeypatch):
    lower_the_limit(monkeypatch)
    write_island("source", sea=100)
    write_island("target", sea=50)
    Path("data.yaml").write_text(ONE_FILE_EACH)
    ok(f"copt-train --data data.yaml --method mic {TINY} --steps 3 --set check_images=2 --out run")
    assert metrics("run")["val"]["images"] == 1 and metrics("run")["miou"] > 0
    assert sum(check()["val"]["pixels"].values()) == LABELS.size


def test_a_mosaic_without_data_and_a_full_disk_are_refused(monkeypatch):
    write_island("source", sea=0)
    tifffile.imwrite("target.tif", 0 * IMAGE, extratags=NO_DATA)
    assert "Every pixel of target.tif is no-data" in check(ONE_FILE_EACH.partition("val:")[0])["problems"][0]
    lower_the_limit(monkeypatch)
    random_model()
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "set TMPDIR" in refused("copt-predict model.safetensors source.tif")
