"""Building the networks and the step that a plan describes."""

import numpy as np
import torch
from torch import Tensor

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
from .passes import Labelled, Reference
from .phases import phases_of
from .step import AdaptationStep
from .teachers import MovingAverage
from .text_teacher import TextTeacher
from .weights import frozen_copy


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
    reference = copt = None
    if plan.uses_feature_distance:
        class_indices = torch.tensor(classes.indices(plan.feature_distance.classes), device=device)
        # With `init`, the student's frozen blocks will not be the pretrained ones.
        reference = Reference(frozen_copy(student.encoder, share=plan.init is None), class_indices)
    if init is not None:
        _start_from(student, classes, init)
    if text is not None and plan.uses_copt:
        text = _shuffled(text, plan.seed) if plan.copt.shuffle_text else text
        copt = CoPTLoss(text, student.encoder.widths[-1], plan.copt.decay, centred=plan.copt.centred).to(device)
    step = step_around(plan, student, len(classes), reference, copt)
    _apply_runtime(step)
    return step


def step_around(
    plan: Plan, student: Network, classes: int, reference: Reference | None, copt: CoPTLoss | None
) -> AdaptationStep:
    student.train()
    average = MovingAverage(student, plan.teacher.decay) if plan.uses_teacher else None
    text_teacher = TextTeacher(average, classes, plan.batch_size) if average and plan.uses_text_teacher else None
    phases = phases_of(plan, Labelled(plan, student, reference=reference, copt=copt), text_teacher or average)
    parts = {
        "teacher": average and average.network,
        "text_teacher": text_teacher,
        "reference": reference and reference.encoder,
        "copt": copt,
    }
    return AdaptationStep(plan, student, phases, {name: part for name, part in parts.items() if part})


def _apply_runtime(step: AdaptationStep) -> None:
    runtime = step.plan.runtime
    if step.device.type == "cpu":
        keep_freed_memory()
    if runtime.compile:
        torch._dynamo.config.recompile_limit = 256  # the blocks share their code, but not their shapes
        for part in (step.student, *step.parts.values()):
            for unit in part.units() if isinstance(part, Network | Encoder) else []:
                unit.forward = torch.compile(unit.forward, dynamic=False)
    if runtime.activation_checkpointing:
        for unit in step.student.units():
            recompute_in_backward(unit)
    if runtime.cuda_graph:
        step.gradients = Graphed(step.compute_gradients)


def _check_crop(student: Network, plan: Plan) -> None:
    """The labels line up with the last feature map only if its positions cover the crop exactly."""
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
        raise UserError("Batch norm needs more than one position to average over. Raise batch_size or data.crop.")


def _freeze(student: Network, plan: Plan) -> None:
    layers, count = student.encoder.layers(), plan.model.freeze_blocks
    if count > len(layers):
        raise UserError(f"{plan.model.encoder} has {len(layers)} blocks. Set model.freeze_blocks to that or fewer.")
    for layer in layers[:count]:
        for parameter in layer:
            parameter.requires_grad_(False)
    student.encoder.frozen_statistics = bool(plan.model.freeze_statistics)


def _start_from(student: Network, classes: ClassSet, init: Model) -> None:
    """Take `init`'s weights. The classifiers' go by class name, and new classes keep their random ones."""
    state = init.network.state_dict()
    for key, fresh in student.state_dict().items():
        if ".classifier." in key and not key.startswith("encoder."):
            learnt = state[key].chunk(len(init.classes))
            for weights, old_index in zip(fresh.chunk(len(classes)), init.classes.indices(classes.names), strict=True):
                if old_index is not None:
                    weights.copy_(learnt[old_index])
            state[key] = fresh
    student.load_state_dict(state)
    student.mean.copy_(init.network.mean)
    student.std.copy_(init.network.std)


def _shuffled(text: Tensor, seed: int) -> Tensor:
    """The embeddings in one random cycle, so that no class keeps its own."""
    order = torch.from_numpy(np.random.default_rng(seed).permutation(len(text)))
    shuffled = text.clone()
    shuffled[order] = text[order.roll(1)]
    return shuffled
