"""Vision transformers: timm's, and the DINOv2 files of version 0.2.0."""

import json
import zlib
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file

from copt_uda import UserError
from copt_uda.inference.model_file import load_model
from copt_uda.models.architecture import Architecture
from copt_uda.models.encoders import encoder_spec, outline
from copt_uda.models.pretrained import load_pretrained
from copt_uda.models.released import upgrade_checkpoint, upgrade_state
from copt_uda.train.config.schema import OptimizerConfig
from copt_uda.train.method.optimizer import build_optimizer

RELEASED = json.loads(Path(__file__).with_name("released-dinov2.json").read_text())
"""From version 0.2.0: a model's description, its tensors' shapes, its logits with `released_state`, and, with ten
blocks frozen, its optimiser's groups."""


def released_state():
    def values(name, shape):
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
        return noise * (0.5 if len(shape) in (1, 3) and "bias" not in name else 0.03)

    return {name: values(name, shape) for name, shape in RELEASED["shapes"].items()}


@pytest.mark.parametrize(
    "name",
    [
        "vit_small_patch14_reg4_dinov2",
        "vit_tiny_patch16_dinov3_qkvb",
        "eva02_tiny_patch14_224",
        "vit_small_patch16_rope_mixed_ape_224",
        "deit_tiny_distilled_patch16_224",
        "vit_xsmall_patch16_clip_224",
        "test_vit2",
        "test_vit3",  # no class token and attention pooling, as in SigLIP
    ],
)
@torch.no_grad()
def test_a_vision_transformer_gives_timms_features_at_any_size(name):
    theirs, ours = timm.create_model(name, dynamic_img_size=True).eval(), encoder_spec(name).build().eval()
    torch.save(theirs.state_dict(), "weights.pth")
    load_pretrained(ours, name, "weights.pth")
    images = torch.randn(2, 3, 3 * ours.strides[0], 5 * ours.strides[0])
    expected = theirs.forward_intermediates(images, [1, -1], norm=True, intermediates_only=True)
    early = ours.run(ours.embed(images), stop=2)
    torch.testing.assert_close([ours.as_map(early), *ours(images)], expected, rtol=0, atol=1e-4)
    assert ours.as_map(ours.run(early, start=2)).equal(ours(images)[0])
    assert ours.mean == pytest.approx([255 * value for value in theirs.pretrained_cfg["mean"]])


@torch.no_grad()
def test_dinov2_is_one_network_under_either_name_and_layout():
    name, states = "timm/vit_small_patch14_dinov2.lvd142m", []
    for encoder, weights in [(name, "pretrained"), ("dinov2-small", name), ("facebook/dinov2-small", "pretrained")]:
        built = Architecture(encoder=encoder).build_encoder()
        load_pretrained(built, encoder, weights)
        states.append(built.state_dict())
    torch.testing.assert_close(states[:2], states[1:], rtol=0, atol=0)


def test_any_other_transformer_trains_at_its_one_size():
    network = Architecture(encoder="test_vit_relpos", head_width=8).build(3)
    network(torch.randn(1, 3, 50, 70), torch.zeros(2)).logits.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    assert len(network.encoder.layers()) == len(network.encoder.body.model.blocks)


def test_an_outline_answers_without_weights():
    encoder = outline("facebook/dinov2-large")
    assert (encoder.strides, len(encoder.layers())) == ((14,), 24) and next(encoder.parameters()).is_meta
    assert [encoder_spec(name).drop_path for name in ("nvidia/MIT_b5", "resnet18")] == [0.1, 0]
    with pytest.raises(UserError, match="nearest is resnet18"):
        encoder_spec("resnett18")


@torch.no_grad()
def test_a_released_dinov2_model_gives_the_same_logits():
    save_file(released_state(), "model.safetensors", {"copt_uda": RELEASED["description"]})
    images = torch.randn(1, 3, 35, 77, generator=torch.Generator().manual_seed(0))
    logits = load_model("model.safetensors").network.predict(images)
    torch.testing.assert_close(logits[0, :, ::17, ::19], torch.tensor(RELEASED["logits"]), rtol=0, atol=1e-5)


def test_a_released_checkpoint_gives_each_parameter_its_own_moments():
    state, student = released_state(), Architecture(encoder="dinov2-small", head_width=8).build(2)
    for parameter in [parameter for layer in student.encoder.layers()[:10] for parameter in layer]:
        parameter.requires_grad_(False)
    optimizer = build_optimizer(student, OptimizerConfig(layer_decay=0.5))
    order = [name for group in RELEASED["groups"] for name in group["params"]]
    moments = [{"step": torch.tensor(3.0), "exp_avg": state[name], "exp_avg_sq": state[name] ** 2} for name in order]
    groups = [group | {"params": [*map(order.index, group["params"])]} for group in RELEASED["groups"]]
    reference = {name.removeprefix("encoder."): state[name] for name in state if name.startswith("encoder.")}
    content = {"student": state, "teacher": state, "reference": reference}
    content["optimizer"] = {"state": dict(enumerate(moments)), "param_groups": groups}
    settings = [(group["base_lr"], group["weight_decay"]) for group in optimizer.param_groups]

    upgrade_checkpoint(content, student, optimizer)
    for part, name in [(student, "teacher"), (student.encoder, "reference"), (student, "student")]:
        part.load_state_dict(content[name])
    optimizer.load_state_dict(content["optimizer"])
    assert all(optimizer.state[p]["exp_avg"].equal(p) for p in student.parameters() if p.requires_grad)
    assert [(group["base_lr"], group["weight_decay"]) for group in optimizer.param_groups] == settings
    assert upgrade_state(content["student"]) is content["student"]
