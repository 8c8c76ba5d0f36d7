"""Copies of a network's weights: frozen ones, and ones in low precision."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from copt_uda.models.vit import ViT
from copt_uda.models.winograd import Winograd3x3

_PRODUCTS = (nn.Linear, nn.Conv2d, nn.ConvTranspose2d, Winograd3x3)
"""These very classes, whose weights go straight into a product. A subclass may compute with them first."""


def frozen_copy[M: nn.Module](network: M, share: bool = True) -> M:
    """A copy that is not trained. It can `share` the parameters that are frozen in `network` too."""
    shared = {id(parameter): parameter for parameter in network.parameters() if share and not parameter.requires_grad}
    return deepcopy(network, shared).requires_grad_(False).eval()


class LowPrecisionWeights:
    """Casts all weights together once a step, where autocast would launch a kernel for each at every use.

    The networks keep their float32 parameters, which the optimiser, the moving average and all files go by.
    """

    def __init__(self, networks: Sequence[nn.Module], dtype: torch.dtype):
        self.places: list[tuple[nn.Module, str, Tensor]] = []
        self.copies: dict[Tensor, Tensor] = {}
        modules = list(nn.ModuleList(networks).modules()) if dtype != torch.float32 else []
        exact = nn.ModuleList(module.body.patch_embed for module in modules if isinstance(module, ViT))
        for layer in modules:
            if type(layer) in _PRODUCTS and layer not in exact.modules():
                for name, parameter in layer.named_parameters(recurse=False):
                    self.places.append((layer, name, parameter))
                    self.copies[parameter] = nn.Parameter(parameter.detach().to(dtype), parameter.requires_grad)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """It must span the backward passes too, in which checkpointed blocks run again."""
        _copy(self.copies)
        for layer, name, parameter in self.places:
            layer._parameters[name] = self.copies[parameter]  # type: ignore[assignment]
        try:
            yield
        finally:
            for layer, name, parameter in self.places:
                layer._parameters[name] = parameter  # type: ignore[assignment]

    def collect_gradients(self) -> None:
        """Add the copies' gradients to the parameters', so that the passes are summed in float32."""
        widened, totals, addends = {}, [], []
        for parameter, copy in self.copies.items():
            if copy.grad is None:
                continue
            widened[copy.grad] = gradient = torch.empty_like(parameter)
            copy.grad = None
            if parameter.grad is None:
                parameter.grad = gradient
            else:
                totals.append(parameter.grad)
                addends.append(gradient)
        _copy(widened)
        if totals:
            torch._foreach_add_(totals, addends)


@torch.no_grad()
def _copy(destinations: dict[Tensor, Tensor]) -> None:
    if destinations:
        torch._foreach_copy_(list(destinations.values()), list(destinations))
