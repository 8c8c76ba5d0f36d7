"""Weights in low precision, cast once a step where autocast would cast each at every use, and their gradients.

The networks keep their float32 parameters, which the optimiser, the teacher's average and all files go by.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import accumulate
from typing import TypeVar

import torch
from torch import Tensor, nn

from copt_uda.models import mit
from copt_uda.models.vit import ViT

M = TypeVar("M", bound=nn.Module)
_CAST = (nn.Linear, nn.Conv2d, nn.ConvTranspose2d)
"""These very classes, whose weights go straight into a product. A subclass may compute with them first."""
_ALIGNMENT = 8


def frozen_copy(network: M, share: bool = True) -> M:
    """A copy that is not trained. It can `share` the parameters that are frozen in `network` too."""
    shared = {id(parameter): parameter for parameter in network.parameters() if share and not parameter.requires_grad}
    return deepcopy(network, shared).requires_grad_(False).eval()


def castable(network: nn.Module) -> list[tuple[nn.Module, str, Tensor]]:
    """The parameters that autocast would cast, each with its layer and its name there."""
    exact = {layer for vit in network.modules() if isinstance(vit, ViT) for layer in vit.body.patch_embed.modules()}
    return [
        (layer, name, parameter)
        for layer in network.modules()
        if type(layer) in _CAST and layer not in exact
        for name, parameter in layer.named_parameters(recurse=False)
        if parameter.dtype == torch.float32
    ]


class CastWeights:
    def __init__(self, networks: Sequence[nn.Module], dtype: torch.dtype):
        """A parameter that the networks share has one copy. In float32 there are none."""
        self.places = [place for network in networks for place in castable(network) if dtype != torch.float32]
        self.dtype = dtype
        self.forks = [layer for network in networks for layer in network.modules() if isinstance(layer, mit.Attention)]
        """Layers whose input goes into two products, for each of which autocast would cast it."""
        self.copies: dict[Tensor, Tensor] = {}
        for *_, parameter in self.places:
            if parameter not in self.copies:
                self.copies[parameter] = nn.Parameter(parameter.detach().to(dtype), parameter.requires_grad)

    @torch.no_grad()
    def refresh(self, changed: Sequence[Tensor]) -> None:
        if sources := [parameter for parameter in changed if parameter in self.copies]:
            torch._foreach_copy_([self.copies[parameter] for parameter in sources], sources)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """It must span the backward passes too, in which checkpointed blocks run again."""
        with ExitStack() as undo:
            undo.callback(self._install, {})
            self._install(self.copies)
            for layer in self.forks if self.copies else ():
                undo.enter_context(layer.register_forward_pre_hook(self._cast_input))
            yield

    def _install(self, copies: dict[Tensor, Tensor]) -> None:
        for layer, name, parameter in self.places:
            layer._parameters[name] = copies.get(parameter, parameter)  # type: ignore[assignment]

    def _cast_input(self, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0].to(self.dtype)


class GradientSums:
    """Adds up the passes' gradients in the parameters' own precision, all at once and in one buffer."""

    def __init__(self, parameters: Sequence[Tensor], weights: CastWeights):
        self.parameters = parameters
        self.used = [weights.copies.get(parameter, parameter) for parameter in parameters]
        self.buffer, self.sums = _one_buffer(parameters)
        self.reached: set[int] = set()

    def clear(self) -> None:
        self.buffer.zero_()
        self.reached.clear()
        for parameter in self.parameters:
            parameter.grad = None

    def add_pass(self) -> None:
        found = {i: used.grad for i, used in enumerate(self.used) if used.grad is not None}
        # CUDA handles a list in one kernel only if its tensors have one type, and adds only within a type.
        for dtype in {gradient.dtype for gradient in found.values()}:
            gradients = [gradient for gradient in found.values() if gradient.dtype == dtype]
            sums = [self.sums[i] for i, gradient in found.items() if gradient.dtype == dtype]
            if dtype != self.buffer.dtype and not self.buffer.is_cpu:
                narrow, gradients = gradients, [torch.empty_like(total) for total in sums]
                torch._foreach_copy_(gradients, narrow)
            torch._foreach_add_(sums, gradients)
        self.reached.update(found)
        for used in self.used:
            used.grad = None

    def hand_over(self) -> None:
        """A parameter that no pass reached gets no gradient, and so no weight decay."""
        for i in self.reached:
            self.parameters[i].grad = self.sums[i]


def _one_buffer(like: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Zeros, and views of them in the shapes and layouts of `like`."""
    *starts, size = accumulate((x.numel() + -x.numel() % _ALIGNMENT for x in like), initial=0)
    buffer = like[0].new_zeros(size)
    return buffer, [buffer.as_strided(x.shape, x.stride(), start) for x, start in zip(like, starts, strict=True)]
