"""Building the networks and the step that a plan describes."""

import numpy as np
import torch
from torch import Tensor, nn

from copt_uda.classes import ClassSet
from copt_uda.devices import keep_freed_memory
from copt_uda.errors import UserError
from copt_uda.inference.model_file import Model
from copt_uda.loss import CoPTLoss
from copt_uda.models.encoder import Encoder
from copt_uda.models.network import Network
from copt_uda.models.pretrained import load_pretrained
from copt_uda.models.recompute import recompute_in_backward

from ..config.plan import Plan, architecture_of, encoded_pixels
from .cuda_graph import Graphed
from .step import AdaptationStep
from .weights import castable, frozen_copy


def build_step(
    plan: Plan,
    classes: ClassSet,
    text: Tensor | None,
    device: torch.device,
    *,
    init: Model | None = None,
    resuming: bool = False,
) -> AdaptationStep:
    """The step at its start. When `resuming`, no weights are fetched, as a checkpoint will replace them all."""
    torch.manual_seed(plan.seed)
    model = plan.model
    student = architecture_of(plan).build(len(classes), dropout=model.dropout, drop_path=model.drop_path)
    _check_crop(student, plan)
    _freeze(student, plan)
    if not resuming and (init is None or plan.uses_feature_distance):
        load_pretrained(student.encoder, model.encoder, model.weights)

    student.to(device)
    reference = distance_classes = copt = None
    if plan.uses_feature_distance:
        reference = _reference(student.encoder, plan)
        distance_classes = torch.tensor(classes.indices(plan.feature_distance.classes), device=device)
    if init is not None:
        _start_from(student, classes, init)
    if text is not None:
        text = _shuffled(text, plan.seed) if plan.copt.shuffle_text else text
        copt = CoPTLoss(text, student.encoder.widths[-1], plan.copt.decay, centred=plan.copt.centred).to(device)
    step = AdaptationStep(plan, student, reference, distance_classes, copt)
    tune(step)
    return step


def tune(step: AdaptationStep) -> None:
    """Apply the `runtime` settings."""
    runtime = step.plan.runtime
    if step.finite.is_cpu:
        keep_freed_memory()
    if runtime.compile:
        torch._dynamo.config.recompile_limit = 256  # the blocks share their code, but not their shapes
        step.weights.forks.clear()  # the compiler merges equal casts itself
        for part in (step.student, step.teacher and step.teacher.network, step.reference):
            for unit in part.units() if part else []:
                unit.forward = torch.compile(unit.forward, dynamic=False)
    if runtime.activation_checkpointing:
        for unit in step.student.units():
            recompute_in_backward(unit)
    if runtime.cuda_graph:
        step.gradients = Graphed(step.compute_gradients)


def _reference(encoder: Encoder, plan: Plan) -> Encoder:
    """It never changes, so it needs no float32 weights. With `init`, the student's frozen blocks will be others."""
    reference, students = frozen_copy(encoder, share=plan.init is None), set(encoder.parameters())
    for layer, name, parameter in castable(reference):
        if parameter not in students:
            setattr(layer, name, nn.Parameter(parameter.to(getattr(torch, plan.runtime.precision)), False))
    return reference


def _check_crop(student: Network, plan: Plan) -> None:
    """The labels line up with the last feature map only if its cells cover the crop exactly."""
    stride, scale, crop = student.encoder.strides[-1], plan.model.input_scale, plan.data.crop
    fixed = student.encoder.fixed_side
    if fixed and (crop != fixed or plan.model.hrda or not plan.data.sliding):
        raise UserError(
            f"{plan.model.encoder} takes only {fixed}×{fixed} images. "
            f"Set data.crop={fixed}, data.sliding=true and model.hrda=false."
        )
    fitting = [side for side in range(32, 8193) if abs(side * scale / stride - round(side * scale / stride)) < 1e-3]
    if crop not in fitting:
        closest = sorted(sorted(fitting, key=lambda side: abs(side - crop))[:2])
        fix = f"data.crop to {' or '.join(map(str, closest))}" if closest else "model.input_scale=1"
        scaled = f", scaled by {scale:g}," if scale != 1 else ""
        raise UserError(
            f"{plan.model.encoder} has a stride of {stride}, which a crop of {crop}{scaled} does not meet. Set {fix}."
        )
    if encoded_pixels(plan) == stride**2 and student.encoder.mixes_samples() and not plan.model.freeze_statistics:
        raise UserError("Batch norm needs more than one cell to average over. Raise batch_size or data.crop.")


def _freeze(student: Network, plan: Plan) -> None:
    layers, count = student.encoder.layers(), plan.model.freeze_blocks
    if count > len(layers):
        raise UserError(f"{plan.model.encoder} has {len(layers)} blocks. Set model.freeze_blocks to that or fewer.")
    for layer in layers[:count]:
        for parameter in layer:
            parameter.requires_grad_(False)
    student.encoder.frozen_statistics = bool(plan.model.freeze_statistics)


def _start_from(student: Network, classes: ClassSet, init: Model) -> None:
    """Take `init`'s weights. Classifier rows go by class name, and new classes keep their random ones."""
    state, fresh = init.network.state_dict(), student.state_dict()
    for key in [key for key in fresh if not key.startswith("encoder.") and ".classifier." in key]:
        rows = enumerate(init.classes.indices(classes.names))
        random, learnt = fresh[key].chunk(len(classes)), state[key].chunk(len(init.classes))
        state[key] = torch.cat([random[new] if old is None else learnt[old] for new, old in rows])
    student.load_state_dict(state)


def _shuffled(text: Tensor, seed: int) -> Tensor:
    """The rows in one random cycle, so that no class keeps its own."""
    order = np.random.default_rng(seed).permutation(len(text))
    shuffled = text.clone()
    shuffled[order] = text[np.roll(order, 1)]
    return shuffled
