"""The head's 3×3 convolution, with a quicker backward pass on a CPU when it is wide.

It has four times more inputs than outputs. So both gradients are one matrix product each with the 3×3
neighbourhoods of the output's gradient, which are cheap to lay out.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import to_maps, to_pixels

_WIDE = 1024


class Bottleneck(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int):
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        eager_cpu = input.device.type == "cpu" and not torch.compiler.is_compiling()
        if not (eager_cpu and self.in_channels >= _WIDE and not torch.is_autocast_enabled("cpu")):
            return super().forward(input)
        result: Tensor = _ByProducts.apply(input, self.weight)
        return result


class _ByProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(maps, weight)
        return F.conv2d(maps, weight, padding=1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        maps, weight = ctx.saved_tensors
        pixels, padded = to_pixels(maps), F.pad(to_pixels(gradients[0]), (0, 0, 1, 1, 1, 1))
        # A row for each input pixel, with the gradients of the outputs that each tap carries it to.
        height, width = maps.shape[2:]
        taps = [padded[:, 2 - i : 2 - i + height, 2 - j : 2 - j + width] for i in range(3) for j in range(3)]
        around = torch.cat(taps, dim=3).flatten(0, 2)
        by_maps = around @ weight.permute(2, 3, 0, 1).flatten(0, 2)
        by_weight = around.T @ pixels.flatten(0, 2)
        return to_maps(by_maps.view(pixels.shape)), by_weight.view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)
