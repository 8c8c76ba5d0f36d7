"""The rules that depend on the device: precision, loader threads, and fitting a card's memory."""

import os

import joblib
import torch
from torch import Tensor, nn

from copt_uda.errors import UserError
from copt_uda.precision import has_bfloat16

from ..config.plan import Plan, architecture_of
from ..config.schema import Config, Settings

USABLE_SHARE = 0.8
"""Of a card's memory. The rest is for CUDA itself, cuDNN's work space and the allocator's gaps."""
BYTES_PER_PARAMETER = 32
"""Student, teacher and reference, their low-precision copies, the gradient and AdamW's two moments."""
KEPT_PER_OUTPUT = 1.3
"""Values kept for the backward pass, for each that a layer puts out. benchmarks/counts.py checks the estimate."""
LOSS_MAPS = 4
"""Float32 maps of a value for each class and pixel, that the loss and its gradient hold at once."""


def runtime_rules(asked: Config, device: torch.device) -> Settings:
    cores = joblib.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    on_card = device.type == "cuda"
    return {
        "runtime.precision": "bfloat16" if has_bfloat16(device) else "float16" if on_card else "float32",
        "runtime.prediction_precision": "float32" if asked.runtime.precision == "float32" else "bfloat16",
        "runtime.workers": min(max(cores - 1, 1), 8) if on_card else 1,
        "runtime.activation_checkpointing": False,
    }


def fitted(plan: Plan, asked: Config, classes: int, device: torch.device) -> Plan:
    """The plan, with activation checkpointing if that was left open and the step would not fit the card without."""
    runtime = plan.runtime
    if runtime.cuda_graph and device.type != "cuda":
        raise UserError("runtime.cuda_graph needs a GPU. Set runtime.cuda_graph=false.")
    if runtime.cuda_graph and runtime.activation_checkpointing:
        raise UserError("runtime.cuda_graph and runtime.activation_checkpointing cannot be combined. Keep one.")
    if device.type != "cuda" or runtime.cuda_graph or asked.runtime.activation_checkpointing is not None:
        return plan
    tight = estimated_bytes(plan, classes) > USABLE_SHARE * torch.cuda.get_device_properties(device).total_memory
    return Plan.of(plan.flat() | {"runtime.activation_checkpointing": tight})


def estimated_bytes(plan: Plan, classes: int) -> float:
    """A step's peak without checkpointing, from one pass of the student on tensors that have only shapes."""
    outputs: list[int] = []

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.requires_grad and not isinstance(layer, nn.Identity | nn.Dropout):
            outputs.append(output.numel())

    with torch.device("meta"):
        network = architecture_of(plan).build(classes).eval()
        for layer in network.encoder.layers()[: plan.model.freeze_blocks]:
            for parameter in layer:
                parameter.requires_grad_(False)
        for module in network.modules():
            if not any(True for _ in module.children()):
                module.register_forward_hook(note)
        side = plan.data.crop
        network(torch.empty(plan.batch_size, 3, side, side), torch.zeros(2, dtype=torch.long))
    kept = KEPT_PER_OUTPUT * sum(outputs) * (4 if plan.runtime.precision == "float32" else 2)
    loss = LOSS_MAPS * 4 * plan.batch_size * classes * plan.data.crop**2
    return BYTES_PER_PARAMETER * sum(parameter.numel() for parameter in network.parameters()) + kept + loss
