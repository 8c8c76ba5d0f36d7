"""The networks against the published code's outputs, with the weights taken through the importer."""

from functools import lru_cache

import numpy as np
import pytest
import torch
from formulas import PRECISIONS, checkpoint, golden, image, image_bytes, weight

from copt_uda.models.architecture import Architecture
from copt_uda.models.published import import_student
from copt_uda.models.windows import sliding_bands
from copt_uda.precision import true_float32


@pytest.fixture(autouse=True)
def _as_in_prediction():
    with true_float32():
        yield


@lru_cache(maxsize=1)
def weights(model):
    return checkpoint(model)


def network(model, device, dtype):
    return import_student(weights(model), model, 19, detail_size=64)[1].to(device, dtype).eval()


def input_of(name, device, dtype):
    spec = golden("forward.json")
    image_name = spec["tensors"][name]["image"]
    return image(image_name, *spec["images"][image_name]["n_h_w"]).to(device, dtype)


def assert_matches(name, tensor):
    spec = golden("forward.json")["tensors"][name]
    tolerance = 1e-9 if tensor.dtype == torch.float64 else 5e-5
    assert list(tensor.shape) == spec["full_shape"]
    kept = tensor[..., :: spec["stride"], :: spec["stride"]].cpu()
    np.testing.assert_allclose(kept, golden("forward.npz")[name], rtol=0, atol=tolerance)
    assert tensor.mean().item() == pytest.approx(spec["mean"], abs=tolerance)
    assert tensor.square().mean().sqrt().item() == pytest.approx(spec["rms"], abs=tolerance)


def test_the_formulas_give_the_golden_inputs():
    for key, entry in golden("weights-check.json").items():
        assert weight(key, entry["shape"]).double().sum().item() == pytest.approx(entry["sum"], abs=1e-9)
    for name, entry in golden("forward.json")["images"].items():
        assert image_bytes(name, *entry["n_h_w"]).sum() == entry["uint8_sum"]


@pytest.mark.parametrize(("device", "dtype"), PRECISIONS)
@torch.no_grad()
def test_daformer(device, dtype):
    daformer, images = network("daformer-b0", device, dtype), input_of("daformer-b0.logits", device, dtype)
    assert_matches("daformer-b0.logits_stride4", daformer.coarse_logits(images))
    assert_matches("daformer-b0.logits", daformer.predict(images))


@pytest.mark.parametrize(("device", "dtype"), PRECISIONS)
@pytest.mark.parametrize("size", ["b0", "b5"])
@torch.no_grad()
def test_mit_and_hrda(size, device, dtype):
    name = f"hrda-{size}"
    hrda = network(name, device, dtype)
    for encoder in [f"mit-{size}", *(["mit-b0-odd"] if size == "b0" else [])]:
        for stage, features in enumerate(hrda.encoder(input_of(f"{encoder}.stage1", device, dtype)), start=1):
            assert_matches(f"{encoder}.stage{stage}", features)

    images = input_of(f"{name}.logits", device, dtype)
    context = hrda.encoder(hrda.context(images))
    assert_matches(f"{name}.context_logits", hrda.head(context))
    assert_matches(f"{name}.attention", hrda.attention(context))
    assert_matches(f"{name}.detail_logits", hrda.detail_logits(images))
    assert_matches(f"{name}.fused_logits", hrda.coarse_logits(images))
    assert_matches(f"{name}.logits", hrda.predict(images))
    if size == "b0":
        assert_matches("hrda-b0-wide.logits", hrda.predict(input_of("hrda-b0-wide.logits", device, dtype)))

    slid = torch.cat(list(sliding_bands(hrda.predict, input_of(f"{name}.slide_logits", device, dtype), 128)), 2)
    assert_matches(f"{name}.slide_logits", slid)
    assert np.array_equal(slid.argmax(1).cpu(), golden("forward.npz")[f"{name}.slide_argmax"])


@pytest.mark.parametrize(
    ("model", "encoder", "detail"),
    [("hrda-b5", "mit-b5", 512), ("hrda-b0", "mit-b0", 512), ("daformer-b0", "mit-b0", None)],
)
def test_parameter_counts(model, encoder, detail):
    with torch.device("meta"):
        built = Architecture(encoder=encoder, detail_size=detail).build(19)
    counts = {name: sum(p.numel() for p in part.parameters()) for name, part in built.named_children()}
    expected = golden(f"keys-{model}.json")["parameter_counts"]
    assert {sum(counts.values()), *counts.values()} <= set(expected.values())
