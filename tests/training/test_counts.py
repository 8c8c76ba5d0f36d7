"""The rules that depend on the card. Its memory estimate is held against a count of the real step's tensors."""

import pytest
from counts import CUDA, count, imagined_card
from workload import make_plan

from copt_uda.train.planning.device import estimated_bytes


def test_the_papers_step_is_within_its_bounds():
    plan, operators, peak_gb = count("gta2cs", {})
    assert 10_000 < operators.total() <= 16_500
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
