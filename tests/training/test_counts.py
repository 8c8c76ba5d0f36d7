"""The step on a GPU, as far as counting shows it, and the rules that depend on the card."""

from unittest.mock import patch

import pytest
import torch
from counts import CUDA, META, Counting, count, cuda_autocast_rules, fused_attention, imagined_card
from torch._subclasses.fake_tensor import FakeTensorMode
from workload import make_plan

from copt_uda.models.architecture import Architecture
from copt_uda.train.planning.device import estimated_bytes


def test_the_papers_step_is_within_its_bounds():
    plan, operators, peak_gb = count("gta2cs", {})
    assert 10_000 < operators.total() <= 15_000
    assert not plan.runtime.activation_checkpointing and peak_gb < 12
    assert estimated_bytes(plan, 19) / 1e9 == pytest.approx(peak_gb, rel=0.15)


def test_the_largest_preset_is_made_to_fit_a_24_gb_card():
    whole, fitted = (count("gta2cs-dinov2", {}, card_gb) for card_gb in (80, 24))
    assert not whole.plan.runtime.activation_checkpointing and fitted.peak_gb < 21 < whole.peak_gb
    assert estimated_bytes(whole.plan, 19) / 1e9 == pytest.approx(whole.peak_gb, rel=0.15)
    with imagined_card(24):
        asked = make_plan(CUDA, {"runtime.activation_checkpointing": False}, "gta2cs-dinov2")
    assert asked.runtime == whole.plan.runtime


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "float16"), ((8, 0), "bfloat16")])
def test_the_card_decides_the_precision(capability, precision, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with imagined_card(16, capability):
        assert make_plan(CUDA, {"runtime.cuda_graph": True}, "gta2cs").runtime.precision == precision


@pytest.mark.parametrize("design", [{"encoder": "mit-b0", "detail_size": 32}, {"encoder": "test_vit"}])
def test_the_counted_casts_are_those_of_cudas_own_autocast(design):
    """PyTorch can run a forward pass, though no backward one, on made-up CUDA tensors."""
    with META:
        network = Architecture(**design).build(3, drop_path=0.1).requires_grad_(False)

    def casts(device):
        named = [*network.named_parameters(), *network.named_buffers()]
        state = {name: torch.empty_like(x, device=device) for name, x in named}
        inputs = torch.empty(2, 3, 64, 64, device=device), torch.zeros(2, dtype=torch.long, device=device)
        with torch.autocast(device.type, torch.float16, cache_enabled=False), Counting() as counting:
            torch.func.functional_call(network, state, inputs)
        return counting.operators["_to_copy"]

    with cuda_autocast_rules():
        counted = casts(META)
    with (
        patch("torch.cuda.amp.common.amp_definitely_not_available", lambda: False),
        patch("torch.nn.functional.scaled_dot_product_attention", fused_attention),
        FakeTensorMode(allow_non_fake_inputs=True),
    ):
        assert casts(CUDA) == counted > 20
