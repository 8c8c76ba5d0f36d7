"""`Segmenter` and `copt-predict`."""

import json
import os
import resource
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import torch
import torch.nn.functional as F
from commands import call, ok, refused, start
from data_files import labels_of, load
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from samples import class_set, files_below, random_model, save, scene

from copt_uda import Segmenter, UserError
from copt_uda.classes import ClassSet
from copt_uda.inference import model_file, segmenter
from copt_uda.inference.model_file import save_model
from copt_uda.inference.preprocessing import resize_image
from copt_uda.io.results import is_result
from copt_uda.models.windows import sliding_bands, window_starts
from copt_uda.precision import has_bfloat16

IMAGE = scene(0, (131, 77))[0]


def test_a_path_an_image_and_an_array_give_one_mask_in_the_users_values():
    random_model(classes=class_set((3, 1, 7)), window=48)
    save("x.png", IMAGE)
    model = Segmenter.load("model.safetensors")
    mask = model.predict("x.png")
    assert mask.shape == (77, 131) and set(np.unique(mask)) <= {3, 1, 7} and len(np.unique(mask)) > 1
    for same in (
        Path("x.png"),
        Image.open("x.png"),
        Image.fromarray(IMAGE).convert("RGBA"),
        IMAGE,
        IMAGE / 255,
    ):
        assert np.array_equal(model.predict(same), mask)
    assert model.classes == {3: "road", 1: "car", 7: "person"}
    with pytest.raises(UserError, match="H×W×3"):
        model.predict(IMAGE.transpose(2, 0, 1))


def test_taking_few_classes_at_a_time_changes_nothing(monkeypatch):
    model = Segmenter(random_model())
    with torch.no_grad():
        logits = torch.cat(list(model.model.logit_bands(model.network_input(IMAGE))), 2)
    monkeypatch.setattr(segmenter, "_LOGITS_AT_ONCE", 3 * 77 * 131)
    assert np.array_equal(
        model.predict(IMAGE), F.interpolate(logits.contiguous(), (77, 131), mode="bilinear")[0].argmax(0)
    )


@pytest.mark.parametrize(("values", "mode"), [((0, 1, 255), "L"), ((0, 1, 700), "I;16")])
def test_masks_and_overlays_have_the_inputs_size(values, mode):
    random_model(classes=class_set(values))
    save("in/a.b.png", IMAGE)
    save("in/deeper/tiny.JPG", IMAGE[:3, :5])
    ok("copt-predict model.safetensors in --out out")
    mask = Image.open("out/a.b.png")
    assert mask.mode == mode and np.array_equal(mask, Segmenter.load("model.safetensors").predict(IMAGE))
    assert (Image.open("out/a.b_overlay.jpg").size, Image.open("out/deeper/tiny.png").size) == (
        (131, 77),
        (5, 3),
    )


def test_one_broken_image_does_not_stop_the_rest():
    random_model()
    save("in/b.png", IMAGE)
    Path("in/a.png").write_text("x")
    result = call("copt-predict model.safetensors in absent.png --out out")
    assert result.code == 1 and "in/a.png cannot be read" in result.err and "no file absent.png" in result.err
    assert sorted(path.name for path in Path("out").iterdir()) == ["b.png", "b_overlay.jpg"]


def test_links_to_one_file_and_photos_in_the_results_folder_are_inputs():
    random_model()
    save("in/a.png", IMAGE)
    save("in/out/a.png", IMAGE)
    Path("in/b.png").symlink_to("a.png")
    assert "3 of 3" in ok("copt-predict model.safetensors in").out
    assert "would replace the input" in refused("copt-predict model.safetensors in --out in/out --overwrite")


def test_nothing_is_overwritten():
    random_model()
    for i, name in enumerate(("one/x.png", "one/x.jpg", "one/x-2.png", "two/X.png")):
        save(name, IMAGE[: 40 + i])
    ok("copt-predict model.safetensors one two one/x.png --out one/out")
    assert sorted(Image.open(path).height for path in Path("one/out").glob("*.png")) == [40, 41, 42, 43]

    before = files_below(".")
    assert "--overwrite" in refused("copt-predict model.safetensors one two --out one/out")
    assert "would replace the input" in refused("copt-predict model.safetensors two --out two --overwrite")
    ok("copt-predict model.safetensors one two --out one/out --overwrite")
    assert files_below(".") == before


def changed(model, **settings):
    model = replace(model, preprocessing=model.preprocessing.model_copy(update=settings))
    save_model(model, Path("model.safetensors"))
    return Segmenter.load("model.safetensors", "cpu")


@pytest.mark.parametrize("size", [None, (96, 64)])
def test_the_confidence_is_the_top_probability(size):
    random_model(classes=class_set((3, 1, 7)), size=size, window=48)
    save("in/a.png", IMAGE)
    save("in/a_confidence.png", IMAGE[:40])
    model = Segmenter.load("model.safetensors")
    probabilities = model.probabilities(IMAGE)
    assert probabilities.shape == (3, 77, 131) and probabilities.dtype == np.float32
    assert np.allclose(probabilities.sum(0), 1, atol=1e-5)
    assert np.array_equal(np.array([*model.classes])[probabilities.argmax(0)], model.predict(IMAGE))
    ok("copt-predict model.safetensors in --out out --confidence")
    assert np.abs(Image.open("out/a_confidence.png") - 255 * probabilities.max(0)).max() < 0.51
    assert len(files_below("out")) == 6 and all(map(is_result, files_below("out")))
    ok("copt-predict model.safetensors in/a.png --out out --overwrite")
    assert not Path("out/a_confidence.png").exists()


def test_an_overlay_leaves_the_background_as_it_is():
    for row, expected in [(0, [100, 100, 100]), (1, [50, 50, 150])]:
        model = random_model(classes=ClassSet(("Background", "crack"), ((200, 0, 0), (0, 0, 200)), (0, 255)))
        model.network.head.classifier.bias.data[row] = 1e4
        changed(model)
        save("grey.png", np.full((20, 20), 100, np.uint8))
        ok("copt-predict model.safetensors grey.png --out out --overwrite")
        assert np.abs(np.array(Image.open("out/grey_overlay.jpg"), int) - expected).max() <= 2
        assert (np.array(Image.open("out/grey.png").convert("L")) == 255 * row).all()


def test_only_untouched_results_are_replaced():
    random_model()
    save("in/a.png", IMAGE)
    save("truth/a.png", IMAGE[:, :, 0])
    ok("copt-predict model.safetensors in --out edited")
    mask, comment = Image.open("edited/a.png"), PngInfo()
    comment.add_text("Comment", mask.info["Comment"])
    save("edited/a.png", np.array(mask) + 1, pnginfo=comment)
    before = files_below(".")
    for options in ("truth", "truth --overwrite", "edited --overwrite"):
        message = refused(f"copt-predict model.safetensors in --out {options}")
        assert "did not write" in message and "--overwrite" not in message
    assert files_below(".") == before


def test_a_full_disk_leaves_no_part_of_a_result():
    random_model(encoder="mit-b0")  # the new process then needs no timm
    save("a.png", IMAGE)
    ok("copt-predict model.safetensors a.png --out whole")
    room = Path("whole/a_overlay.jpg").stat().st_size - 100
    assert Path("whole/a.png").stat().st_size < room
    process = start(
        "copt-predict model.safetensors a.png --out out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert "cannot be written" in process.communicate()[0] and process.returncode == 1 and not files_below("out")


def test_shrinking_is_told_and_can_be_turned_off():
    model = random_model(size=(48, 32))
    save("a.png", IMAGE)
    assert "from 131×77 to 48×28" in ok("copt-predict model.safetensors a.png --out small").err
    assert "shrunk" not in ok("copt-predict model.safetensors a.png --out native --size native").err
    assert "from 1 to 16384" in refused("copt-predict model.safetensors a.png --size 0x5")
    assert np.array_equal(Image.open("native/a.png"), changed(model, size=None, window=48).predict(IMAGE))


def test_a_geotiffs_mask_lies_on_it_and_has_no_class_where_it_has_no_data():
    model = changed(random_model(classes=class_set((0, 1, 255))), bands=(4, 3, 2))
    samples = np.dstack([IMAGE[:, :, 0] // 2, IMAGE[:, :, ::-1], IMAGE[:, :, 1]])
    samples[:9] = 0
    place = [(33550, 12, 3, (0.5, 0.5, 0.0)), (33922, 12, 6, (0.0, 0.0, 0.0, 4e5, 5e6, 0.0))]
    tifffile.imwrite("a.tif", samples, planarconfig="contig", extratags=[*place, (42113, 2, 0, "0")])
    for _ in range(2):
        ok("copt-predict model.safetensors a.tif --out out --confidence --overwrite")
    with tifffile.TiffFile("out/a.tif") as file:
        mask, tags = file.asarray(), file.pages.first.tags
        assert all(tags[code].value == value for code, _, _, value in place) and tags[42113].value == "254"
        assert tags["ColorMap"].value.T[[0, 1, 255]].tolist() == (65535 * np.eye(3)).tolist()
    names = [category.text for category in ElementTree.parse("out/a.tif.aux.xml").iter("Category")]
    assert {value: name for value, name in enumerate(names) if name} == model.classes
    assert model.no_data == 254 and (mask[:9] == 254).all() and np.array_equal(mask, model.predict("a.tif"))
    assert np.array_equal(mask[9:], model.predict(samples[:, :, [3, 2, 1]])[9:])
    assert np.array_equal(mask[9:], model.predict(samples)[9:])
    assert not tifffile.imread("out/a_confidence.tif")[:9].any() and not model.probabilities("a.tif")[:, :9].any()


def test_a_coco_file_reads_back_as_the_masks_and_is_never_replaced_once_edited():
    random_model(classes=class_set((3, 1, 7)))
    save("in/a.png", IMAGE)
    save("in/more/a.jpg", IMAGE[:40, ::-1])
    line = "copt-predict model.safetensors in --coco masks.json"
    ok(line)
    ok(f"{line} --overwrite")
    data = load("classes: [road, car, person]\nsource: {images: in, labels: masks.json}")
    for name, indices in zip(("a", "more/a"), labels_of(data.source), strict=True):
        assert np.array_equal(np.array([3, 1, 7])[indices], Image.open(f"predictions/{name}.png"))
    content = json.loads(Path("masks.json").read_text())
    assert [image["file_name"] for image in content["images"]] == ["a.png", "more/a.jpg"]
    assert "pass --overwrite" in refused(f"{line} --out other")
    content["annotations"].pop()
    Path("masks.json").write_text(json.dumps(content))
    assert "changed since" in refused(f"{line} --overwrite")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("copt-predict modle a.png", "no file or run folder modle"),
        ("copt-predict model.safetensors b.png", "no file or folder b.png"),
        ("copt-predict model.safetensors a.png --device gpu", "not a device"),
        ("copt-eval model.safetensors --data dta.yaml", "dta.yaml does not exist"),
        ("copt-eval model.safetensors --data data.yaml --set data.corp=3", "the nearest is data.crop"),
        ("copt-export model.safetensors --size big", "width and a height"),
        ("copt-label a.png --embeddings model.safetensors --size big", "width and a height"),
        ("copt-embed --classes nmes.txt", "no file nmes.txt"),
        ("copt-embed show a.pt", "no embedding file a.pt"),
    ],
)
def test_a_typing_error_is_refused_before_torch_is_imported(line, message):
    for name in ("model.safetensors", "a.png", "data.yaml"):
        Path(name).touch()
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    assert message in start(line, env=os.environ | {"PYTHONPATH": "."}).communicate()[0]


def test_a_small_overlap_takes_the_fewest_windows_and_leaves_no_seam():
    assert window_starts(1242, 224, 14) == [0, 203, 407, 610, 814, 1018] and window_starts(200, 224, 14) == [0]
    images = torch.rand(1, 3, 77, 131)
    for overlap in (0, 5, 24):
        bands = sliding_bands(lambda windows: windows, images, 48, 3, overlap)
        assert torch.allclose(torch.cat(list(bands), 2), images, atol=1e-6)
    ramp = torch.arange(80.0).expand(1, 1, 48, 80)  # its two windows have means that lie 32 apart
    (means,) = sliding_bands(lambda windows: windows.mean(3, keepdim=True).expand_as(windows), ramp, 48, 1, 16)
    assert means.diff().max() == pytest.approx(32 / 17, abs=1e-4)


def test_a_pipe_sees_progress_within_one_image(monkeypatch):
    random_model(size=None, window=48)
    save("a.png", IMAGE)
    monkeypatch.setattr("copt_uda.progress.SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setitem(model_file._PIXELS_AT_ONCE, "cpu", 3 * 48**2)
    assert "Predicting 0/1  and 40% of the next" in ok("copt-predict model.safetensors a.png").err


@pytest.mark.parametrize("detail_size", [None, 32])
def test_fewer_windows_run_at_once_when_memory_is_short(detail_size):
    model = Segmenter(random_model(size=None, window=64, encoder="mit-b0", detail_size=detail_size))
    expected, room = model.probabilities(IMAGE), 1

    def run_out(_, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    model.model.network.encoder.register_forward_pre_hook(run_out)
    assert np.allclose(model.probabilities(IMAGE), expected, atol=1e-5)
    room = 0
    with pytest.raises(UserError, match="even one window at a time"):
        model.predict(IMAGE)


def test_batching_the_windows_changes_nothing(monkeypatch):
    model, results = Segmenter(random_model(size=None, window=48)), []
    for batch in (1, 4):
        monkeypatch.setitem(model_file._PIXELS_AT_ONCE, "cpu", batch * 48**2)
        results.append(model.probabilities(IMAGE))
    assert np.allclose(*results, atol=1e-5)


def test_bfloat16_is_used_only_if_the_model_says_so_and_the_device_has_it():
    model = random_model(window=48)
    exact, fast = changed(model).probabilities(IMAGE), changed(model, bfloat16=True).probabilities(IMAGE)
    assert np.array_equal(exact, fast) != has_bfloat16(torch.device("cpu")) and np.abs(exact - fast).mean() < 1e-3
    with torch.autocast("cpu"):
        assert np.array_equal(changed(model).probabilities(IMAGE), exact)


@pytest.mark.parametrize("size", [(300, 176), (90, 53), (50, 29), (11, 7)])
def test_resizing_is_bilinear_down_to_a_half_and_then_by_area(size):
    maps = torch.tensor(IMAGE).permute(2, 0, 1)[None].float()
    if size[0] > 65:
        expected = F.interpolate(maps, size[::-1], mode="bilinear")
    else:
        expected = F.avg_pool2d(maps.repeat_interleave(size[1], 2).repeat_interleave(size[0], 3), (77, 131))
    assert np.abs(resize_image(IMAGE, size) - expected[0].permute(1, 2, 0).numpy()).max() <= 1.01
