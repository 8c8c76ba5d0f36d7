"""Scenes and tiles: an object has one size in the network's input, in every role and in prediction."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import ok, refused
from data_files import check
from PIL import Image
from samples import TINY, random_model, save

from copt_uda import Segmenter
from copt_uda.inference.model_file import Model, load_model
from copt_uda.io.images import read_header
from copt_uda.train.data.sampling.crops import Cropper

TRAIN = f"copt-train --data data.yaml --method mic {TINY} --steps 2 --set data.scale_jitter=1 --set check_images=0"
SETS = """\
classes: [field, house]
source: {images: source, labels: source-masks%s}
target: {images: target%s}
val: {images: val, labels: val-masks%s}
"""
PLAIN = SETS % ("", "", "")
UTM = {1024: 1, 3072: 32633}


def geo_tags(across, down=None, keys=UTM, north=5e6):
    directory = [1, 1, 0, len(keys), *(number for key, value in keys.items() for number in (key, 0, 1, value))]
    scale, tie = (across, down or across, 0), (0, 0, 0, 10, north, 0)
    return [(33550, 12, 3, scale), (33922, 12, 6, tie), (34735, 3, len(directory), directory)]


def ground(path, side, pixel=1.0, tags=None):
    """`side` metres of field, with a house of 8 m in every 16. A TIFF is georeferenced."""
    across, down = (np.arange(round(side / step)) * step % 16 < 8 for step in np.broadcast_to(pixel, 2))
    houses = (down[:, None] & across).astype(np.uint8)
    path, image = Path(path), np.dstack([20 + 200 * houses] * 3)
    save(f"{path.parent}-masks/{path.stem}.png", houses)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, image, extratags=tags or geo_tags(pixel))
    else:
        save(path, image)


def house_size(pixels):
    """The width and height of the bright squares that no edge cuts."""
    bright, sides = np.asarray(pixels)[:, :, 0] > 120, []
    for lines in (bright, bright.T):
        edges = np.flatnonzero(np.diff(np.pad(lines, ((0, 0), (1, 1))).ravel()))
        sides.append(int((edges[1::2] - edges[::2]).max()))
    return tuple(sides)


@pytest.fixture
def seen(monkeypatch):
    """The sizes of the houses in the source crops, the target crops and the predicted images."""
    sizes = {"labelled": set(), "target": set(), "predicted": set()}

    def watch(owner, method, name, pixels_of):
        original = getattr(owner, method)

        def watched(*arguments):
            result = original(*arguments)
            sizes[name].add(house_size(pixels_of(arguments, result)))
            return result

        monkeypatch.setattr(owner, method, watched)

    for name in ("labelled", "target"):
        watch(Cropper, name, name, lambda _, result: result[0])
    watch(Model, "logit_bands", "predicted", lambda arguments, _: arguments[1][0].permute(1, 2, 0))
    return sizes


def everywhere(side):
    return {name: {(side, side)} for name in ("labelled", "target", "predicted")}


def test_geotiffs_of_any_pixel_size_and_extent_share_one_scale(seen):
    ground("source/a.tif", 64, 1)
    ground("source/b.tif", 64, 0.5)
    ground("source/c.tif", 48, 1)
    ground("target/mosaic.tif", 160, 0.25)
    ground("val/a.tif", 96, 2)
    Path("data.yaml").write_text(PLAIN)
    said = ok(f"{TRAIN} --out run").out
    assert "Framing: tiles" in said and "source: resized by 0.5–1" in said and "target: resized by 0.25" in said
    assert check()["scaling"][1:] == [line for line in said.splitlines() if "resized by" in line]
    ground("new/large.tif", 320, 0.5)
    ground("new/smaller-than-a-window.tif", 16, 1)
    ground("new/as-the-target.png", 48, 0.25)
    ok("copt-predict run new --out out")
    ok("copt-eval run")
    Segmenter.load("run").probabilities(Image.open("new/large.tif"))
    assert seen == everywhere(8) and tifffile.imread("out/large.tif").shape == (640, 640)


@pytest.mark.parametrize(
    ("pixel", "tags"),
    [
        (0.5, geo_tags(0.5 / 0.3048, keys={1024: 1, 3072: 2222, 3076: 9002})),
        (0.5, geo_tags(1, keys={1024: 1, 3072: 3857}, north=8_399_738)),
        ((0.25, 0.5), geo_tags(0.5 / 111_319.5, keys={1024: 2, 2048: 4326}, north=60)),
    ],
    ids=["feet", "web-mercator", "degrees"],
)
def test_other_units_and_projections_are_measured_on_the_ground(seen, pixel, tags):
    ground("source/a.tif", 64, 1)
    for folder in ("target", "val"):
        ground(f"{folder}/a.tif", 96, pixel, tags)
    assert read_header(Path("target/a.tif")).pixel_size == pytest.approx(np.broadcast_to(pixel, 2), rel=1e-3)
    Path("data.yaml").write_text(PLAIN)
    ok(f"{TRAIN} --out run")
    assert seen == everywhere(8)


@pytest.mark.parametrize(
    ("text", "target_pixel", "flags", "side"),
    [
        (SETS % (", pixel_size: 100", ", pixel_size: 50", ", pixel_size: 50"), 0.5, "", 8),
        (PLAIN + "framing: Tiles", 1, "", 8),
        (PLAIN + "framing: tiles", 1, "--set data.scale=0.5", 4),
        (PLAIN + "framing: tiles", 1, "--set data.size=96x96", 4),
    ],
    ids=["stated", "pixel-for-pixel", "scale", "size"],
)
def test_plain_tiles_share_one_scale_which_init_keeps(seen, text, target_pixel, flags, side):
    ground("source/a.png", 64)
    ground("target/a.png", 192, target_pixel)
    ground("val/a.png", 32, target_pixel)
    Path("data.yaml").write_text(text)
    ok(f"{TRAIN} {flags} --out run")
    ok("copt-predict run target val --out out")
    ground("source/a.png", 256)  # for which the rule would choose another scale
    Path("data.yaml").write_text(text.partition("framing")[0])
    ok(f"{TRAIN} --init run --out second")
    ok(f"{TRAIN} --init run --out second --resume")
    ok("copt-train --config second/config.yaml --out third")
    assert seen == everywhere(side)


def test_large_tiles_are_shrunk_but_by_no_more_than_half(seen):
    for folder in ("source", "target", "val"):
        ground(f"{folder}/a.tif", 320)
    Path("data.yaml").write_text(PLAIN)
    ok(f"{TRAIN} --out run")
    assert seen == everywhere(4) and load_model("run").preprocessing.pixel_size == 2


def test_a_model_of_scenes_keeps_its_scale_when_asked(seen):
    for folder in ("source", "target", "val"):
        ground(f"{folder}/a.png", 128)
    Path("data.yaml").write_text(PLAIN)
    assert "target: resized by 0.5, to fit 64×64" in ok(f"{TRAIN} --out run").out
    ground("new/mosaic.png", 512)
    ground("new/cut-out.png", 32)
    ok("copt-predict run new --framing tiles --out tiles")
    Segmenter.load("run", framing="tiles").predict("new/mosaic.png")
    ok("copt-eval run --set data.framing=tiles")
    assert seen == everywhere(4)
    assert not ok("copt-predict run val --out usual").err
    for name, verb in (("mosaic", "shrunk"), ("cut-out", "enlarged")):
        said = ok(f"copt-predict run new/{name}.png --out scenes").err
        assert verb in said and "--framing tiles" in said


def test_a_model_that_records_no_scale_asks_for_it(seen):
    random_model()
    ground("new/mosaic.png", 256)
    assert "--scale 0.5" in refused("copt-predict model.safetensors new --framing tiles")
    assert "Give one of" in refused("copt-predict model.safetensors new --size 9x9 --scale 0.5")
    assert "the limits are" in refused("copt-predict model.safetensors new --scale 100")
    ok("copt-predict model.safetensors new --scale 0.5")
    assert seen["predicted"] == {(4, 4)}


@pytest.mark.parametrize(
    ("sources", "targets", "stops"),
    [
        ([32] * 5, [96] * 5, False),
        ([32], [48], False),
        ([32] * 5, [96], True),
        ([96], [32] * 5, True),
        ([32] * 4 + [80], [32] * 5, True),
        ([16] * 5, [128] * 5, True),
    ],
)
def test_sizes_that_may_be_scenes_or_tiles_need_the_key(sources, targets, stops):
    for folder, sides in (("source", sources), ("target", targets)):
        for number, side in enumerate(sides):
            ground(f"{folder}/{number}.png", side)
    text = PLAIN.partition("val:")[0]
    if stops:
        (problem,) = check(text)["problems"]
        assert "`framing: tiles`" in problem and problem in refused(f"{TRAIN} --out run")
        text += "framing: scene"
    assert check(text)["framing"] == "scene"


def test_pixel_sizes_and_settings_that_cannot_be_right_are_refused():
    ground("source/a.png", 64)
    ground("target/a.tif", 64, 0.5)
    ground("val/a.tif", 64, 0.5)
    for keys, cause in (((", pixel_size: 100", "", ""), "in metres"), (("", ", pixel_size: 50", ""), "gives its own")):
        assert cause in check(SETS % keys)["problems"][0] and cause in refused(f"{TRAIN} --out run")
    assert "taking 0.5 for images with no `pixel_size`" in check(PLAIN)["scaling"][1]
    assert "is for scenes" in refused(f"{TRAIN} --set data.source_size=64x64 --out run")
    ok(f"{TRAIN} --out run")
    ground("new/coarse.tif", 640, 10)
    assert "Its pixel size is 10" in refused("copt-predict run new")
    assert check(PLAIN + "framing: scene")["framing"] == "scene"
    assert "is for tiles" in refused(f"{TRAIN} --set data.scale=0.5 --out other")
    Path("data.yaml").write_text(SETS % (", pixel_size: 1", "", "") + "framing: scene")
    assert "is for `framing: tiles`" in refused("copt-data check --data data.yaml")


def test_a_config_of_0_3_0_is_of_scenes_even_with_geotiffs():
    ground("source/a.tif", 64)
    ground("target/a.tif", 256)
    Path("data.yaml").write_text(PLAIN.partition("val:")[0])
    Path("old.yaml").write_text("format_version: 3\ndata: {file: data.yaml}")
    ok(f"{TRAIN} --config old.yaml --out run")
    assert load_model("run").preprocessing.framing == "scene"


def test_a_change_of_framing_never_changes_the_scale_silently():
    for role in ("source", "target", "val"):
        ground(f"{role}/0.png", 128)
    Path("data.yaml").write_text(f"{PLAIN}framing: tiles")
    ok(f"{TRAIN} --out tiles")
    random_model(classes=load_model("tiles").classes, size=(64, 48))
    assert "data.scale=" in refused(f"{TRAIN} --init model.safetensors")
    assert "data.scale=" in refused("copt-eval model.safetensors --data data.yaml")

    for role in ("source", "target", "val"):
        ground(f"{role}/0.png", 48)
    Path("data.yaml").write_text(f"{PLAIN}framing: scene")
    ok(f"{TRAIN} --init tiles --out scenes")
    assert load_model("scenes").preprocessing.size == (48, 48)
