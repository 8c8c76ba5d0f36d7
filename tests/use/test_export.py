"""`copt-export`."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from commands import call, ok, refused
from onnxscript import ir
from samples import class_set, files_below, random_model, save, scene

from copt_uda import Segmenter, UserError
from copt_uda.inference import export
from copt_uda.inference.model_file import save_model
from copt_uda.inference.onnx_graph import whole_model
from copt_uda.inference.preprocessing import Preprocessing, resize_image
from copt_uda.models.windows import sliding_bands

SAME = '<ir_version: 10, opset_import: ["": 20]> g (float[1, 3, h, w] p) => (float[1, 3, h, w] q) {q = Relu(p)}'


def agreement(session, size):
    image = scene(0, size)[0]
    logits, mask = session.run(["logits", "mask"], {"image": image.transpose(2, 0, 1)[None].astype(np.float32)})
    assert logits.shape == (1, 3, *size[::-1]) and len(np.unique(mask)) > 1
    return (mask[0] == Segmenter.load("model.safetensors").predict(image)).mean()


@pytest.mark.parametrize(
    ("encoder", "working", "window"),
    [("test_vit", (75, 45), None), ("test_resnet", (176, 176), 32), ("test_resnet", None, 33)],
    ids=["whole", "100-windows", "native"],
)
def test_one_copy_of_the_network_takes_any_size(encoder, working, window, capfd):
    detailed = encoder == "test_vit"
    network = {"encoder": encoder, "detail_path": detailed, "head_width": 256 if detailed else 8}
    model = random_model(classes=class_set((0, 1, 7)), size=working, window=window, **network)
    if detailed:  # its classifier starts at zero
        model.network.detail_path.classifier.reset_parameters()
        save_model(model, Path("model.safetensors"))
    assert "any size" in ok("copt-export model.safetensors").out
    assert Path("model.onnx").stat().st_size < 1.05 * Path("model.safetensors").stat().st_size
    session = onnxruntime.InferenceSession("model.onnx")
    for size in [working or (67, 50), (401, 59), (30, 90)]:
        assert agreement(session, size) > 0.995
    onnx.checker.check_model("model.onnx")
    assert not capfd.readouterr().err
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert classes == {"0": "road", "1": "car", "7": "person"}

    save("night/0.png", scene(0, (70, 40))[0])
    (example,) = re.findall(r"```py\n(.*?)```", (Path(__file__).parents[2] / "docs/using.md").read_text("utf-8"), re.S)
    exec(example, namespace := {})
    assert namespace["masks"].shape == (1, 40, 70)


@pytest.mark.parametrize(("option", "size", "detail"), [("--size 190x113", (190, 113), None), ("", (72, 64), 32)])
def test_a_size_is_fixed_on_request_and_for_hrda(option, size, detail, capfd):
    random_model(classes=class_set((0, 1, 7)), size=(72, 64), window=64, encoder="test_resnet", detail_size=detail)
    assert f"{size[0]}×{size[1]} images" in ok(f"copt-export model.safetensors {option}").out
    session = onnxruntime.InferenceSession("model.onnx")
    assert session.get_inputs()[0].shape == [1, 3, *size[::-1]] and agreement(session, size) > 0.995
    assert not capfd.readouterr().err


@pytest.mark.parametrize("size", [(364, 273), (120, 90), (100, 75), (72, 54), (60, 45), (44, 33)])
@pytest.mark.parametrize("fixed", [None, (120, 90)])
def test_the_graph_resizes_to_the_same_bytes_and_covers_every_pixel(size, fixed):
    model = whole_model(ir.from_onnx_text(SAME), Preprocessing(size=size, window=21), [0, 1, 2], fixed)
    model.graph.output.add(name="fitted" if fixed else "averaged")
    image, session = scene(0, (120, 90))[0], onnxruntime.InferenceSession(model.SerializeToString())
    (averaged,) = session.run(
        [model.graph.output[-1].name], {"image": image.transpose(2, 0, 1)[None].astype(np.float32)}
    )
    assert (averaged[0].transpose(1, 2, 0) == resize_image(image, size)).mean() > 0.999


@pytest.mark.parametrize("scale", [0.3, 0.7, 1, 1.45])
def test_the_graph_resizes_tiles_of_any_size_by_their_scale(scale):
    rule = Preprocessing(size=(64, 48), framing="tiles", scale=scale, window=21)
    model = whole_model(ir.from_onnx_text(SAME), rule, [0, 1, 2], None)
    model.graph.output.add(name="fitted")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for size in [(125, 95), (15, 10)]:
        image = scene(0, size)[0]
        (fitted,) = session.run(["fitted"], {"image": image.transpose(2, 0, 1)[None].astype(np.float32)})
        assert np.abs(fitted[0].transpose(1, 2, 0) - resize_image(image, rule.working_size(size))).max() <= 1


@pytest.mark.parametrize("overlap", [None, 0, 0.125, 0.5])
def test_the_graph_lays_and_weighs_windows_as_prediction_does(overlap):
    rule = Preprocessing(size=None, window=32, overlap=overlap)
    model = whole_model(ir.from_onnx_text(SAME.replace("Relu", "Softmax <axis = 3>")), rule, [0, 1, 2], None)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for size in [(77, 131), (20, 64), (33, 9)]:
        images = torch.rand(1, 3, *size)
        bands = sliding_bands(lambda windows: windows.softmax(3), images, 32, 1, rule.overlap_pixels)
        assert np.allclose(session.run(["logits"], {"image": images.numpy()})[0], torch.cat(list(bands), 2), atol=1e-6)


@pytest.mark.parametrize("size", [(64, 48), (200, 150)])
def test_a_size_that_fits_one_window_gives_a_plain_graph_that_opencv_runs(size):
    model = Segmenter(random_model(classes=class_set((0, 1, 7)), size=(64, 48), window=64))
    model.export("model.onnx", size)
    assert not {"If", "Loop"} & {node.op_type for node in onnx.load("model.onnx").graph.node}
    image, network = scene(0, size)[0], cv2.dnn.readNetFromONNX("model.onnx")
    network.setInput(cv2.dnn.blobFromImage(image))
    mask = network.forward("mask")[0]
    assert len(np.unique(mask)) > 1 and (mask == model.predict(image)).mean() > 0.995


def test_a_failed_or_interrupted_export_changes_no_file(monkeypatch):
    model = Segmenter(random_model(encoder="test_vit"))
    Path("earlier.onnx").write_text("earlier")
    before = files_below(".")
    assert "already exists" in refused("copt-export model.safetensors --out earlier.onnx")
    assert "width and a height" in refused("copt-export model.safetensors --size big")
    assert "must have 1 to" in refused("copt-export model.safetensors --size 99999x99999")
    monkeypatch.setattr(export, "TOLERANCE", 0)
    with pytest.raises(UserError, match="differ from PyTorch's"):
        model.export("earlier.onnx", (40, 40))

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("torch.onnx.export", interrupt)
    assert call("copt-export model.safetensors").code and files_below(".") == before
