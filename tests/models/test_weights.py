"""Pretrained encoder weights and published checkpoints."""

import re
import shutil
from collections import OrderedDict
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
from commands import refused
from formulas import checkpoint
from huggingface_hub.errors import EntryNotFoundError
from safetensors.torch import load_file, save_file
from samples import random_model

from copt_uda import UserError
from copt_uda.inference.model_file import load_model
from copt_uda.models.architecture import Architecture
from copt_uda.models.pretrained import load_pretrained
from copt_uda.models.state import below


def loaded(name, weights):
    encoder = Architecture(encoder=name).build_encoder()
    load_pretrained(encoder, name, str(weights))
    return encoder.eval()


@pytest.fixture(scope="module")
def nvlabs():
    return below(checkpoint("daformer-b0"), "model.backbone.") | {"head.weight": torch.zeros(1000, 256)}


@pytest.fixture(scope="module")
def segformer(tmp_path_factory):
    from transformers import SegformerConfig, SegformerForImageClassification

    torch.manual_seed(0)
    model, folder = SegformerForImageClassification(SegformerConfig()).eval(), tmp_path_factory.mktemp("hub")
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model.segformer, folder


def as_mmseg(state):
    renames = {
        r"patch_embed(\d)\.proj": "0.projection",
        r"patch_embed(\d)\.norm": "0.norm",
        r"block(\d)": "1",
        r"norm(\d)": "2",
    }
    converted = {}
    for key, tensor in state.items():
        if key.startswith("head") or ".kv." in key:
            continue
        if ".attn.q." in key:
            tensor = torch.cat([tensor, state[key.replace(".q.", ".kv.")]])
        elif re.search(r"fc\d\.weight", key):
            tensor = tensor[:, :, None, None]
        for pattern, rest in renames.items():
            key = re.sub(f"^{pattern}", lambda match, rest=rest: f"layers.{int(match[1]) - 1}.{rest}", key)
        key = key.replace("attn.q.", "attn.attn.in_proj_").replace("attn.proj", "attn.attn.out_proj")
        for old, number in (("fc1", 0), ("dwconv.dwconv", 1), ("fc2", 4)):
            key = key.replace(f"mlp.{old}", f"ffn.layers.{number}")
        converted[key] = tensor
    return converted


def test_nvlabs_and_mmseg_files_give_one_encoder(nvlabs):
    torch.save(nvlabs, "flat.pth")
    expected = loaded("mit-b0", "flat.pth").state_dict()
    assert expected["stages.2.blocks.1.mlp.dwconv.weight"].equal(nvlabs["block3.1.mlp.dwconv.dwconv.weight"])
    for content in ({"state_dict": nvlabs}, {"model": nvlabs}, as_mmseg(nvlabs)):
        torch.save(content, "other.pth")
        torch.testing.assert_close(loaded("mit-b0", "other.pth").state_dict(), expected, rtol=0, atol=0)


@torch.no_grad()
def test_mit_agrees_with_transformers(segformer):
    theirs, folder = segformer
    ours, images = loaded("mit-b0", folder), torch.randn(2, 3, 64, 96)
    for module in ours.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.eps = 1e-5  # transformers uses this throughout; the golden tests hold ours to the published values
    torch.testing.assert_close(
        ours(images), list(theirs(images, output_hidden_states=True).hidden_states), rtol=0, atol=5e-5
    )


def test_the_default_mit_weights_come_from_the_hub_even_as_a_bin_file(segformer, monkeypatch):
    torch.save(load_file(segformer[1] / "model.safetensors"), "pytorch_model.bin")

    def download(repository, name):
        if (repository, name) != ("nvidia/mit-b0", "pytorch_model.bin"):
            raise EntryNotFoundError(name)
        return name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    torch.testing.assert_close(loaded("mit-b0", "pretrained").state_dict(), loaded("mit-b0", segformer[1]).state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("block2.1.attn.sr.bias"), r"1 missing \(stages.1.blocks.1.attn.sr.bias"),
        (lambda state: state.update({"norm4.weight": torch.ones(3)}), r"wrong shape .*\(3,\), not \(256,\)"),
        (lambda state: state.update({"block3.2.norm1.bias": torch.ones(160)}), "left over"),
        (lambda state: state.update(code=Path("x")), "holds more than tensors"),
    ],
)
def test_a_wrong_file_is_refused(nvlabs, change, message):
    state = dict(nvlabs)
    change(state)
    torch.save(state, "mit.pth")
    with pytest.raises(UserError, match=message):
        loaded("mit-b0", "mit.pth")


@torch.no_grad()
def test_dinov2_agrees_with_transformers_on_the_real_weights():
    from transformers import AutoModel

    images = torch.randn(1, 3, 70, 98)
    expected = AutoModel.from_pretrained("facebook/dinov2-small")(images).last_hidden_state[:, 1:]
    (features,) = loaded("dinov2-small", "pretrained")(images)
    torch.testing.assert_close(features.flatten(2).transpose(1, 2), expected, rtol=0, atol=2e-4)


@torch.no_grad()
def test_timm_encoders_get_their_real_weights_and_all_of_them():
    name, images = "resnet18.a1_in1k", torch.randn(1, 3, 64, 64)
    whole = timm.create_model(name, pretrained=True).eval()
    torch.testing.assert_close(loaded(name, "pretrained")(images)[-1], whole.forward_features(images))
    torch.save(
        {key: value for key, value in whole.state_dict().items() if key != "layer3.0.conv1.weight"},
        "part.pth",
    )
    with pytest.raises(UserError, match=r"layer3\.0\.conv1\.weight"):
        loaded(name, "part.pth")


def test_each_encoder_has_its_own_normalisation():
    assert Architecture(encoder="mobilevit_xxs").build(2).std.flatten().tolist() == [255, 255, 255]


@pytest.mark.parametrize(("name", "detail", "window"), [("hrda-b0", 512, 1024), ("daformer-b0", None, None)])
def test_published_checkpoints_load_whole_or_as_the_student(name, detail, window):
    whole = OrderedDict(checkpoint(name, ("model.", "ema_model.", "imnet_model.")))
    student = {key: value for key, value in whole.items() if key.startswith("model.")}
    for content in (
        {"meta": {"CLASSES": ("road",), "iter": 4}, "state_dict": whole, "optimizer": {}},
        {"state_dict": student},
    ):
        torch.save(content, "iter_40000.pth")
        model = load_model("iter_40000.pth")
        assert model.architecture == Architecture(encoder="mit-b0", detail_size=detail)
        assert (model.preprocessing.window, model.classes.names[13]) == (window, "car")
        assert model.network.encoder.stages[0].embed.weight.equal(whole["model.backbone.patch_embed1.proj.weight"])


def test_files_that_are_no_model_get_one_message():
    random_model()
    Path("cut.safetensors").write_bytes(Path("model.safetensors").read_bytes()[:5000])
    save_file({"x": torch.ones(1)}, "foreign.safetensors")
    save_file({"x": torch.ones(1)}, "newer.safetensors", {"copt_uda": '{"format_version": 99}'})
    whole = Path("model.safetensors").read_bytes()
    Path("zeroed.safetensors").write_bytes(whole[:-90_000] + bytes(4096) + whole[-90_000 + 4096 :])
    Path("empty").mkdir()
    shutil.copy(__file__, "text.pth")
    for name, message in {
        "cut.safetensors": "cut short",
        "zeroed.safetensors": "is damaged",
        "text.pth": "another kind of file",
        "foreign.safetensors": "neither a copt-uda model nor",
        "newer.safetensors": "Upgrade copt-uda",
        "empty": "holds no model.safetensors",
        "absent.pth": "There is no file",
    }.items():
        assert message in refused("copt-eval", name)
