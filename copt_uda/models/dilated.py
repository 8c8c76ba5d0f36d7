"""The head's dilated depthwise 3×3 convolutions.

PyTorch's CPU kernels for these take a slow general path, at times thirty times slower than undilated ones.
Here they are nine multiply-adds of shifted maps, which also skip the parts that fall in the padding.
Sums in bfloat16 would be rounded nine times, so there PyTorch gets maps with padded sides, which its fast path takes.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import to_maps, to_pixels

_Region = tuple[slice, slice]
_CACHED_VALUES = 2**17
"""Work goes in bands of about this many values, so that the nine passes over one stay in the cache."""


class DilatedDepthwise(nn.Conv2d):
    def __init__(self, channels: int, dilation: int):
        super().__init__(channels, channels, 3, padding=dilation, dilation=dilation, groups=channels, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or torch.compiler.is_compiling():
            return super().forward(input)
        kernel = self.weight[:, 0].permute(1, 2, 0).contiguous()
        dtype = torch.bfloat16 if input.dtype == torch.bfloat16 else kernel.dtype
        pixels = _Shifted.apply(to_pixels(input).to(dtype).contiguous(), kernel, self.dilation[0])
        return to_maps(pixels).to(input.dtype)


def _taps(top: int, bottom: int, height: int, width: int, step: int) -> Iterator[tuple[int, int, _Region, _Region]]:
    """For the output rows `top` to `bottom`: each tap, the outputs it reaches, and its inputs. Centre first."""
    for i, j in product((1, 0, 2), repeat=2):
        dy, dx = (i - 1) * step, (j - 1) * step
        y0, y1, x0, x1 = max(top, -dy), min(bottom, height - dy), max(0, -dx), min(width, width - dx)
        if y0 < y1 and x0 < x1:
            yield i, j, (slice(y0, y1), slice(x0, x1)), (slice(y0 + dy, y1 + dy), slice(x0 + dx, x1 + dx))


def _plan(pixels: Tensor, step: int) -> list[tuple[int, int, _Region, _Region]]:
    _, height, width, channels = pixels.shape
    rows = max(_CACHED_VALUES * torch.get_num_threads() // (width * channels), 1)
    return [tap for top in range(0, height, rows) for tap in _taps(top, min(top + rows, height), height, width, step)]


def _convolve(pixels: Tensor, kernel: Tensor, step: int) -> Tensor:
    result = torch.empty_like(pixels)
    if pixels.dtype == torch.bfloat16:
        filters = kernel.permute(2, 0, 1)[:, None].to(pixels.dtype).contiguous()
        for image, out in zip(pixels.split(1), result.split(1), strict=True):
            padded = to_maps(F.pad(image, (0, 0, step, step)))
            out.copy_(to_pixels(F.conv2d(padded, filters, padding=(step, 0), dilation=step, groups=len(filters))))
        return result
    plan, weights = _plan(pixels, step), [row.unbind() for row in kernel]
    for image, out in zip(pixels, result, strict=True):
        for i, j, to, source in plan:
            if i == j == 1:
                torch.mul(image[source], weights[i][j], out=out[to])
            else:
                out[to].addcmul_(image[source], weights[i][j])
    return result


class _Shifted(torch.autograd.Function):
    """On N×H×W×C pixels, with a 3×3×C kernel."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, kernel: Tensor, step: int) -> Tensor:
        ctx.save_for_backward(pixels, kernel)
        ctx.step = step
        return _convolve(pixels, kernel, step)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (pixels, kernel), outer = ctx.saved_tensors, gradients[0].contiguous()
        by_kernel, plan = torch.zeros_like(kernel), _plan(pixels, ctx.step)
        for image, out in zip(pixels, outer, strict=True):
            for i, j, to, source in plan:
                by_kernel[i, j].add_((image[source] * out[to]).sum((0, 1)))
        return _convolve(outer, kernel.flip(0, 1), ctx.step), by_kernel, None
