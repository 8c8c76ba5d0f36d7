"""A step and its batches with no data set behind them: random weights, images and labels."""

import math
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from copt_uda.classes import CITYSCAPES, IGNORE
from copt_uda.train import make_config
from copt_uda.train.config.plan import Plan
from copt_uda.train.data.listing.data_sets import data_set
from copt_uda.train.data.sampling.batch import USED, Batch, Images, draw, map_tensors
from copt_uda.train.method.assemble import build_step
from copt_uda.train.method.step import AdaptationStep
from copt_uda.train.method.text_teacher import Lesson
from copt_uda.train.planning.rules import Facts, resolve


def make_plan(device: torch.device, settings: dict[str, Any], preset: str) -> Plan:
    config = make_config(
        preset, settings={"model.weights": "random", "feature_distance.classes": data_set("gta").objects, **settings}
    )
    return resolve(config, Facts(), device)


def make_step(device: torch.device, settings: dict[str, Any], preset: str = "gta2cs") -> AdaptationStep:
    return step_of(make_plan(device, settings, preset), device)


def step_of(plan: Plan, device: torch.device) -> AdaptationStep:
    text = torch.from_numpy(np.random.default_rng(0).standard_normal((19, 512), np.float32)) if plan.uses_copt else None
    return build_step(plan, CITYSCAPES, text, device)


def make_lesson(side: int) -> Lesson:
    """One with which the text teaches, as it does on data that it can read."""
    crop = torch.randint(256, (3, side, side), dtype=torch.uint8), torch.randn(19, 32, 32).softmax(0).half()
    confusion, lacking = torch.randn(19, 19).softmax(1), torch.zeros(19, dtype=torch.bool)
    return Lesson(weight=0.5, confusion=confusion, lacking=lacking, crops=[crop], masks=[])


def make_batch(step: AdaptationStep, seed: int) -> Batch:
    rng, n, side = np.random.default_rng(seed), step.plan.batch_size, step.plan.data.crop
    source, target = (
        torch.from_numpy(rng.integers(0, 256, (n, side, side, 3), np.uint8)).permute(0, 3, 1, 2) for _ in range(2)
    )
    blocks = rng.choice(np.array([*range(19), IGNORE], np.uint8), (n, 4, 4))
    labels = blocks.repeat(side // 4, 1).repeat(side // 4, 2)
    images = Images(source, torch.from_numpy(labels), target, torch.full((n, side, side), USED, dtype=torch.uint8))
    batch = Batch(images, draw(rng, step.plan, step.student, np.unique(labels)))
    return map_tensors(lambda tensor: tensor.to(step.device), batch)


def count_tflop(settings: dict[str, Any]) -> float:
    """Matrix products and convolutions in one step without augmentation, on tensors that have only shapes.

    PyTorch's rule overstates the gradients of depthwise convolutions, so each counts as one forward pass.
    """

    def convolution_gradients(output: Any, _: Any, weight: Any, *rest: Any, **__: Any) -> int:
        return 2 * math.prod(output) * math.prod(weight[1:]) * sum(rest[7][:2])

    plain = {"colour.jitter_probability": 0, "colour.blur_probability": 0, "runtime.precision": "float32"}
    step = make_step(torch.device("meta"), settings | plain)
    rules = {torch.ops.aten.convolution_backward: convolution_gradients}
    with FlopCounterMode(display=False, custom_mapping=rules) as counter:
        step.compute_gradients(step.phases[-1], make_batch(step, 0))
    return counter.get_total_flops() / 1e12
