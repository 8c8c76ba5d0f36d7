"""Schedules, parameter groups, augmentation and the CoPT loss against the published code."""

import numpy as np
import pytest
import torch
from formulas import MEAN, STD, generator, golden, image, normal

from copt_uda import CoPTLoss
from copt_uda.models.architecture import Architecture
from copt_uda.models.published import network_state
from copt_uda.train.config.schema import OptimizerConfig, TeacherConfig
from copt_uda.train.data.sampling.batch import ColourDraws
from copt_uda.train.data.sampling.rare_classes import class_probabilities
from copt_uda.train.method.augment import blur, jitter
from copt_uda.train.method.optimizer import build_optimizer, rate_factor
from copt_uda.train.method.teachers import teacher_share


def test_learning_rates_and_teacher_decay():
    config, schedules = OptimizerConfig(warmup=1500), golden("schedules.json")
    for step, rates in schedules["lr"].items():
        factor = rate_factor(int(step), 40_000, config)
        assert {"encoder": config.lr * factor, "head": config.head_lr * factor} == pytest.approx(rates, rel=1e-9, abs=0)
    for step, share in schedules["ema_alpha"].items():
        assert teacher_share(int(step), TeacherConfig().decay) == pytest.approx(share, rel=1e-9)


@pytest.mark.parametrize("case", golden("schedules.json")["rare_class_sampling"])
def test_rare_class_probabilities(case):
    pixels, expected = np.zeros(19, np.int64), np.zeros(19)
    pixels[case["classes"]], expected[case["classes"]] = case["pixels"], case["probabilities"]
    np.testing.assert_allclose(class_probabilities(pixels, case["temperature"]), expected, rtol=1e-4)


def test_optimizer_groups():
    table, network = (
        golden("optimizer-hrda-b0.json"),
        Architecture(encoder="mit-b0", detail_size=512).build(19),
    )
    groups = build_optimizer(network, OptimizerConfig()).param_groups
    group_of = {parameter: group for group in groups for parameter in group["params"]}
    expected = network_state(table["parameters"])
    assert len(expected) == len(group_of)
    for name, parameter in network.named_parameters():
        group = group_of[parameter]
        assert group["base_lr"] == pytest.approx(table["base_lr"] * expected[name]["lr_mult"])
        assert group["weight_decay"] == expected[name]["weight_decay"]
        assert (list(group["betas"]), group["eps"]) == (table["betas"], table["eps"])


def colour_draws(case):
    factors = [case[f"{name}_factor"] for name in ("brightness", "contrast", "saturation", "hue")]
    return torch.tensor([case["order"]] * 2), torch.tensor(factors).T


@pytest.mark.parametrize("cases", [(0, 0), (1, 1), (2, 2), (0, 1)], ids=str)
def test_jitter(cases):
    """Image i takes its draws from `cases[i]`, so the last gives each image its own order."""
    drawn = [colour_draws(golden("augment.json")["jitter"][case]) for case in cases]
    order, factors = (torch.stack([drawn[i][part][i] for i in range(2)]) for part in range(2))
    mean, std = (torch.tensor(values).float().view(3, 1, 1) for values in (MEAN, STD))
    result = jitter(image("augment", 2, 32, 32), ColourDraws(order, factors, torch.zeros(2)), mean, std)
    expected = [golden("augment.npz")[f"jitter{case}"][i] for i, case in enumerate(cases)]
    np.testing.assert_allclose(result, expected, rtol=0, atol=2e-5)


def test_blur():
    images = image("blur", 1, 64, 64).repeat(2, 1, 1, 1)
    result = blur(images, torch.tensor([golden("augment.json")["blur"]["sigma"], 0]))
    np.testing.assert_allclose(result[:1], golden("augment.npz")["blur"], rtol=0, atol=2e-5)
    assert result[1].equal(images[1])


def test_copt_loss_with_its_gradients_and_bank():
    spec = golden("copt-loss.json")
    loss_fn = CoPTLoss(normal("copt/text", (19, 512)) + normal("copt/text-common", 512), feature_dim=512, decay=0.5)
    for t, (pool, expected) in enumerate(zip(spec["label_pools"], spec["true_means"], strict=True)):
        features = (
            normal(f"copt/feature/{t}", (2, 512, 16, 16)) + 0.2 * normal("copt/feature-common", 512)[:, None, None]
        )
        labels = np.array(pool)[generator(f"copt/label/{t}").randint(0, len(pool), (2, 128, 128))]
        loss = loss_fn(features.requires_grad_(), torch.from_numpy(labels.repeat(8, 1).repeat(8, 2)))
        loss.backward()
        assert loss.item() == pytest.approx(expected["loss"], abs=1e-8)
        assert features.grad.norm().item() == pytest.approx(expected["grad_norm"], abs=1e-9)
        probe = (features.grad * normal("probe/copt", features.shape)).sum()
        assert probe.item() == pytest.approx(expected["grad_probe"], abs=1e-9)
        assert loss_fn.bank.norm().item() == pytest.approx(expected["bank_norm"], abs=1e-9)
