"""3×3 convolutions that are quicker on a CPU when the map is small.

PyTorch's CPU kernels rearrange the weights in every call, which on a few cells costs more than the arithmetic.
Laying out the cells' neighbourhoods instead makes the convolution one product with the weights as they lie.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import to_maps, to_pixels


class SmallMapConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or torch.compiler.is_compiling():
            return super().forward(input)
        (count, _, height, width), (down, across) = input.shape, self.stride
        if 2 * count * height * width > self.out_channels * down * across:
            return super().forward(input)
        padded = F.pad(to_pixels(input), (0, 0, 1, 1, 1, 1))
        taps = [padded[:, i : i + height : down, j : j + width : across] for i in range(3) for j in range(3)]
        return to_maps(F.linear(torch.cat(taps, dim=3), to_pixels(self.weight).flatten(1), self.bias))


def use_small_map_convs(network: nn.Module) -> None:
    """Turn each plain 3×3 convolution into a `SmallMapConv`. Its weights and their names stay."""
    for conv in network.modules():
        if type(conv) is nn.Conv2d:
            shape = conv.kernel_size, conv.padding, conv.dilation, conv.groups, conv.padding_mode
            if shape == ((3, 3), (1, 1), (1, 1), 1, "zeros"):
                conv.__class__ = SmallMapConv
