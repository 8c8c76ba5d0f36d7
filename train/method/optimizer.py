"""AdamW in MIC's parameter groups, and its schedule."""

import torch
from torch import nn

from copt_uda.models.network import Network

from ..config.plan import OptimizerPlan

_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.modules.batchnorm._NormBase)


def build_optimizer(network: Network, plan: OptimizerPlan) -> torch.optim.AdamW:
    """The encoder's norm layers have no weight decay. All else has, biases and the head's norms included."""
    norms = [module for module in network.encoder.modules() if isinstance(module, _NORMS)]
    undecayed = {parameter for norm in norms for parameter in norm.parameters()}
    rates = {
        parameter: plan.lr * plan.layer_decay**depth
        for depth, layer in enumerate(reversed(network.encoder.layers()))
        for parameter in layer
    }
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            decay = 0.0 if parameter in undecayed else plan.weight_decay
            groups.setdefault((rates.get(parameter, plan.head_lr), decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "base_lr": rate, "weight_decay": decay} for (rate, decay), group in groups.items()],
        fused=network.mean.device.type in ("cpu", "cuda"),
    )


def rate_factor(step: int, steps: int, plan: OptimizerPlan) -> float:
    """A linear decay to 0 over `steps`, multiplied at first by a linear warm-up."""
    factor = 1 - step / steps
    if step < plan.warmup:
        factor *= 1 - (1 - step / plan.warmup) * (1 - plan.warmup_start)
    return factor


def set_rates(optimizer: torch.optim.Optimizer, factor: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["base_lr"] * factor
