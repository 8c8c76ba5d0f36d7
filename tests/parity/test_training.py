"""Three steps of the product's own `AdaptationStep` against three of the published MIC code."""

import numpy as np
import pytest
import torch
from formulas import PRECISIONS, checkpoint, golden, image, normal

from copt_uda.models.published import import_student, network_state
from copt_uda.train import make_config
from copt_uda.train.data.sampling.batch import Batch, Draws, Images, draw_colour, map_tensors
from copt_uda.train.method.assemble import step_around
from copt_uda.train.method.losses import positions_filled
from copt_uda.train.method.passes import Reference
from copt_uda.train.planning.rules import Facts, resolve


def build(run, device, dtype):
    settings = golden(f"train-{run}.json")["config"]
    weights = checkpoint(settings["manifest"][5:-5], ("model.", "ema_model.", "imnet_model."))
    student, teacher, frozen = (
        import_student({k.removeprefix(p): v for k, v in weights.items() if k.startswith(p)}, run, 19, 128)[1]
        for p in ("model.", "ema_model.", "imnet_model.")
    )
    config = make_config(
        "gta2cs",
        method="mic",
        steps=settings["max_iters"],
        settings={
            "optimizer.warmup": settings["warmup_iters"],
            "optimizer.warmup_start": settings["warmup_ratio"],
            "teacher.threshold": settings["pseudo_threshold"],
            "masking.mode": "target" if settings["mask_images"] == "target" else "source+target",
            "colour.jitter_probability": 0,
            "colour.blur_probability": 0,
            "runtime.precision": "float32",
        },
    )
    classes = torch.tensor(settings["feature_distance_classes"], device=device)
    plan = resolve(config, Facts(), torch.device("cpu"))
    step = step_around(
        plan, student.to(device, dtype), 19, Reference(frozen.encoder.to(device, dtype).eval(), classes), None
    )
    step.parts["teacher"].load_state_dict(teacher.state_dict())
    return step


def batch_of(run, t, step, device, dtype):
    spec, arrays = golden(f"train-{run}.json"), golden(f"train-{run}.npz")
    size, drawn = spec["config"]["image_size"], spec["steps"][t]
    source, target = (image(f"{run}/{role}/{t}", 2, size, size).to(dtype) for role in ("source", "target"))
    valid = torch.tensor(arrays.get("valid_pseudo_mask", np.ones((2, size, size))), dtype=torch.uint8)
    boxes = drawn["detail_boxes"] or dict.fromkeys(("source", "mix", "masked"), (0, 0, 0, 0))
    colour = draw_colour(np.random.default_rng(0), step.plan.colour, 2, shared=False)
    draws = Draws(
        torch.tensor([boxes[name][::2] for name in ("source", "mix", "masked")]),
        torch.tensor([[value in chosen for value in range(256)] for chosen in drawn["classmix_classes"]]),
        torch.tensor(arrays[f"step{t}.block_keep"]).bool(),
        *[colour] * 3,
        torch.eye(2, 3).expand(2, 2, 3),
    )
    batch = Batch(Images(source, torch.tensor(arrays[f"step{t}.source_label"]), target, valid), draws)
    return map_tensors(lambda tensor: tensor.to(device), batch)


def norms_and_probes(tensors, keys):
    """In the order of the published `keys`."""
    ordered = [tensors[name].detach().cpu().double() for name in network_state(dict.fromkeys(keys))]
    probes = [(tensor * normal(f"probe/{key}", tensor.shape)).sum() for key, tensor in zip(keys, ordered, strict=True)]
    return np.array([tensor.norm() for tensor in ordered]), np.array(probes)


@pytest.mark.parametrize(("device", "dtype"), PRECISIONS)
@pytest.mark.parametrize("run", ["hrda-b0", "daformer-b0", "daformer-b0-separate"])
def test_three_steps(run, device, dtype):
    spec, arrays, exact = golden(f"train-{run}.json"), golden(f"train-{run}.npz"), dtype == torch.float64
    step, keys = build(run, device, dtype), spec["parameters"]
    moving = np.array([key not in spec["zero_gradient_parameters"] for key in keys])
    initial = {name: parameter.detach().clone() for name, parameter in step.student.named_parameters()}

    def assert_vectors(tensors, prefix, worst, median, probe):
        norms, probes = norms_and_probes(tensors, keys)
        expected = arrays[f"{prefix}_norm"]
        errors = np.abs(norms - expected)[moving] / expected[moving]
        assert errors.max() <= worst and np.median(errors) <= median
        assert probe is None or (np.abs(probes - arrays[f"{prefix}_probe"])[moving] / expected[moving]).max() <= probe

    teacher_logits, predict = [], step.parts["teacher"].predict
    step.parts["teacher"].predict = lambda images: teacher_logits.append(predict(images)) or teacher_logits[-1]
    for t, expected in enumerate(spec["steps"]):
        batch = batch_of(run, t, step, device, dtype)
        outcome = step(t, batch)
        rates = {group["lr"] for group in step.optimizer.param_groups}
        assert sorted(rates) == pytest.approx([expected["lr_encoder"], expected["lr_head"]], rel=1e-9)

        assert outcome.losses.keys() == {"source", "feature_distance", "mix", "masked"}
        for name, loss in outcome.losses.items():
            wanted = expected["losses"][name] + expected["losses"].get(f"{name}_detail", 0)
            assert loss.item() == pytest.approx(wanted, rel=1e-9 if exact else 1e-3 if t else 1e-4), name

        labels, pixels = outcome.pseudo.labels.cpu().numpy(), 0 if exact else 50
        assert (labels != arrays[f"step{t}.pseudo_label"]).sum() <= pixels
        assert abs(round(outcome.pseudo.quality.item() * labels.size) - expected["confident_pixels"]) <= pixels
        k = labels.shape[-1] // 16 + 1
        atol = 1e-4 if t == 0 or exact else 5e-3
        np.testing.assert_allclose(
            teacher_logits[t][..., 3::k, 3::k].cpu(), arrays[f"step{t}.teacher_logits"], rtol=0, atol=atol
        )
        filled = positions_filled(batch.images.labels, step.phases[0].passes[0].reference.class_indices, (4, 4), 0.75)
        assert np.array_equal(filled.cpu(), arrays[f"step{t}.fd_mask"].astype(bool))
        for view, name in (("mix", "mix_image_sum"), ("masked", "masked_image_sum")):
            assert outcome.views[view].double().sum().item() == pytest.approx(expected[name], rel=1e-9)

        gradients = {name: parameter.grad for name, parameter in step.student.named_parameters()}
        assert_vectors(gradients, f"step{t}.grad", *([1e-9] * 3 if exact else [1e-2, 2e-3, 5e-2]))

    for role, prefix, network in (
        ("student", "model.", step.student),
        ("teacher", "ema_model.", step.parts["teacher"]),
    ):
        changes = {name: parameter - initial[name] for name, parameter in network.named_parameters()}
        assert_vectors(changes, f"final.{role}_delta", *([1e-9, 1e-9, 1e-7] if exact else [0.15, 1e-3, None]))
        buffers, state = network_state(arrays, f"final.{prefix}"), network.state_dict()
        assert len(buffers) == len(state) - len(changes)
        for name, wanted in buffers.items():
            np.testing.assert_allclose(state[name].cpu(), wanted, rtol=0, atol=1e-9 if exact else 5e-3)
