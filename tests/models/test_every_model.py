"""One suite that every kind of network passes."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from samples import class_set, random_model

from copt_uda import Segmenter
from copt_uda.models.architecture import Architecture
from copt_uda.models.dilated import DilatedDepthwise
from copt_uda.models.recompute import recompute_in_backward

MODELS = {
    "mit": {"encoder": "mit-b0"},
    "hrda": {"encoder": "mit-b0", "detail_size": 32},
    "resnet": {"encoder": "resnet10t"},
    "resnet-hrda": {"encoder": "resnet10t", "detail_size": 32},
    "convnext": {"encoder": "convnext_atto"},
    "dinov2": {"encoder": "dinov2-small"},
    "rotary": {"encoder": "vit_tiny_patch16_dinov3_qkvb", "input_scale": 1.5},
}
every_model = pytest.mark.parametrize("architecture", MODELS.values(), ids=MODELS)


@every_model
def test_predicts_at_any_size_and_survives_saving(architecture):
    model = random_model(classes=class_set((0, 1, 7)), **architecture)
    loaded = Segmenter.load("model.safetensors", "cpu").model
    assert (loaded.architecture, loaded.classes, loaded.preprocessing) == (
        model.architecture,
        model.classes,
        model.preprocessing,
    )
    for size in [(5, 9), (75, 109)]:
        images = torch.randn(1, 3, *size)
        with torch.no_grad():
            logits = model.network.predict(images)
            assert logits.shape == (1, 3, *size) and logits.isfinite().all()
            assert logits.equal(loaded.network.predict(images))


@every_model
def test_trains_every_parameter_and_checkpointing_changes_nothing(architecture):
    plain = Architecture(head_width=8, **architecture).build(3, dropout=0.1, drop_path=0.3)
    thrifty, saved = deepcopy(plain), []
    for unit in thrifty.units():
        recompute_in_backward(unit)
    images = torch.randn(2, 3, 64, 64) if "detail_size" in architecture else torch.randn(2, 3, 45, 61)
    for network in (plain, thrifty):
        torch.manual_seed(0)
        saved.append([])
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved[-1].append(x.numel()) or x, lambda x: x):
            output = network(images, torch.tensor([8, 16]))
        output.logits.square().mean().backward()
    assert output.features.shape == plain.last_features(images, deepcopy(plain.encoder)).shape
    assert sum(saved[1]) < sum(saved[0]) / 2
    for first, second in zip(plain.parameters(), thrifty.parameters(), strict=True):
        assert first.grad.equal(second.grad)
    torch.testing.assert_close(plain.state_dict(), thrifty.state_dict(), rtol=0, atol=0)
    assert [p for layer in plain.encoder.layers() for p in layer] == list(plain.encoder.parameters())


def test_an_encoder_of_one_size_predicts_at_any():
    with torch.no_grad():
        network = random_model(encoder="swin_tiny_patch4_window7_224").network
        assert network.predict(torch.randn(1, 3, 50, 224)).shape == (1, 19, 50, 224)


@pytest.mark.parametrize("shape", [(2, 8, 5, 7), (1, 8, 23, 40), (1, 1024, 20, 32)])
@pytest.mark.parametrize("dilation", [6, 18])
def test_the_dilated_convolution_equals_pytorchs(shape, dilation):
    layer, maps = DilatedDepthwise(shape[1], dilation), torch.randn(shape, requires_grad=True)
    ours, stock = (
        layer(maps),
        F.conv2d(maps, layer.weight, padding=dilation, dilation=dilation, groups=shape[1]),
    )
    torch.testing.assert_close(ours, stock)
    gradient = torch.randn(shape)
    gradients = (torch.autograd.grad(result, (maps, layer.weight), gradient) for result in (ours, stock))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dilation", [6, 18])
def test_the_dilated_convolution_rounds_little_in_bfloat16(dilation):
    layer, maps = DilatedDepthwise(32, dilation), torch.randn(2, 32, 23, 40).bfloat16().requires_grad_()
    ours = layer(maps)
    stock = F.conv2d(maps.float(), layer.weight, padding=dilation, dilation=dilation, groups=32)
    gradient = torch.randn_like(ours)
    got, wanted = ([y, *torch.autograd.grad(y, (maps, layer.weight), gradient.to(y.dtype))] for y in (ours, stock))
    assert ours.dtype == torch.bfloat16
    for mine, theirs in zip(got, wanted, strict=True):
        assert (mine.float() - theirs.float()).norm() < 2**-7 * theirs.float().norm()
