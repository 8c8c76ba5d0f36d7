"""A wide 3×3 convolution in a quarter of the multiplications: Winograd's F(4×4, 3×3), after Lavin and Gray (2016).

cuDNN has this built in, and PyTorch's CPU kernels do not.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import to_maps, to_pixels

_LEAST_CHANNELS = 128
_PIXELS = range(2**10, 2**15)
"""With fewer channels or pixels the transforms take longer than they save, and with more pixels too much memory."""


def _transforms() -> list[Tensor]:
    """Of a 6×6 tile, a 3×3 kernel and the 6×6 product, from evaluating polynomials at five points and at infinity."""
    points = torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64, device="cpu")

    def evaluation(terms: int) -> Tensor:
        return torch.cat([torch.vander(points, terms, increasing=True), torch.eye(terms, device="cpu")[-1:]])

    along_one_axis = evaluation(6).inverse().T, evaluation(3), evaluation(4).T
    return [torch.kron(*[matrix.contiguous()] * 2).float() for matrix in along_one_axis]


_OF_TILE, _OF_KERNEL, _OF_PRODUCT = _transforms()


class Winograd3x3(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int):
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        n, channels, h, w = input.shape
        plain_float32 = input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if torch.compiler.is_compiling() or not plain_float32:
            return super().forward(input)
        if self.out_channels < _LEAST_CHANNELS or n * h * w not in _PIXELS:
            return super().forward(input)
        padded = F.pad(to_pixels(input), (0, 0, 1, 1 + -w % 4, 1, 1 + -h % 4))
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
        kernels = _OF_KERNEL @ self.weight.permute(2, 3, 0, 1).reshape(9, -1)
        products = (_OF_TILE @ tiles.reshape(36, -1)).view(36, -1, channels) @ kernels.view(36, -1, channels).mT
        outputs = (_OF_PRODUCT @ products.flatten(1)).view(4, 4, *tiles.shape[2:5], -1)
        return to_maps(outputs.permute(2, 3, 0, 4, 1, 5).flatten(3, 4).flatten(1, 2)[:, :h, :w])
