"""The step in low precision, on random batches."""

from pathlib import Path

import pytest
import torch
from workload import make_batch, make_step

from copt_uda.train.method.weights import LowPrecisionWeights
from copt_uda.train.records.checkpoint import read_checkpoint, restore, save_checkpoint

CPU = torch.device("cpu")
TINY = {"model.head_width": 4, "data.crop": 32, "model.hrda": False, "teacher.threshold": 0, "optimizer.warmup": 0}
VIT = TINY | {"model.encoder": "test_vit", "model.freeze_blocks": 4}


def advance(step, *indices):
    for index in indices:
        torch.manual_seed(index)
        outcome = step(index, make_batch(step, index))
    return {name: loss.item() for name, loss in outcome.losses.items()}


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def test_weights_cast_once_give_what_autocast_gives():
    settings = VIT | {"runtime.precision": "bfloat16", "optimizer.lr": 1e-2}
    once, plain = make_step(CPU, settings | {"runtime.activation_checkpointing": True}), make_step(CPU, settings)
    plain.weights = LowPrecisionWeights([], torch.bfloat16)
    assert once.weights.copies and advance(once, 0, 1, 2) == advance(plain, 0, 1, 2)
    for ours, theirs in ((once.student, plain.student), (once.parts["teacher"], plain.parts["teacher"])):
        assert {parameter.dtype for parameter in ours.parameters()} == {torch.float32}
        assert flat(ours.parameters()).equal(flat(theirs.parameters()))


def test_frozen_blocks_are_held_once_unless_the_student_starts_from_another_model():
    step = make_step(CPU, VIT)
    encoders = [step.student.encoder, step.parts["teacher"].encoder, step.parts["reference"]]
    assert [len({encoder.body.blocks[i].mlp.fc1.weight for encoder in encoders}) for i in (3, 4)] == [1, 3]
    step = make_step(CPU, VIT | {"init": "run"})
    assert not set(step.parts["reference"].parameters()) & set(step.student.parameters())


def test_float16_follows_float32_skips_an_overflow_and_resumes_exactly():
    settings = VIT | {"runtime.precision": "float16", "model.dropout": 0, "copt.decay": 0}
    exact, step = make_step(CPU, settings | {"runtime.precision": "float32"}), make_step(CPU, settings)
    step.scaler.load_state_dict(step.scaler.state_dict() | {"scale": 2.0**40, "backoff_factor": 2.0**-32})
    start = flat(step.student.parameters())
    advance(step, 0)
    assert flat(step.student.parameters()).equal(start) and step.scaler.get_scale() == 256 and step.finite

    assert advance(step, 1) == pytest.approx(advance(exact, 1), rel=0.01, abs=1e-3)
    ours, theirs = (flat(state["exp_avg"] for state in s.optimizer.state.values()) for s in (step, exact))
    assert (ours - theirs).norm() < 0.02 * theirs.norm()

    save_checkpoint(Path("last.pt"), step, {})
    resumed = make_step(CPU, settings | {"seed": 1})
    restore(resumed, read_checkpoint(Path("last.pt")))
    assert advance(resumed, 2) == advance(step, 2) and resumed.scaler.state_dict() == step.scaler.state_dict()
    assert flat(resumed.student.parameters()).equal(flat(step.student.parameters()))


def test_cudnn_tunes_during_the_step_only():
    step, seen = make_step(CPU, VIT | {"method": "source-only"}), []
    step.student.register_forward_hook(lambda *_: seen.append(torch.backends.cudnn.benchmark))
    advance(step, 0)
    assert seen == [True] and not torch.backends.cudnn.benchmark
