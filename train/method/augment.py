"""Augmentation on the device. Every random choice is passed in."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.sampling.batch import NO_JITTER, CameraDraws, ColourDraws

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
MAX_TAPS = 15
"""With a sigma of at most 1.15, taps beyond these weigh under 1e-10."""


def jitter(images: Tensor, draws: ColourDraws, mean: Tensor, std: Tensor) -> Tensor:
    """MIC's colour jitter on normalised images: brightness is added, and contrast is a plain gain."""
    rgb = (images * std + mean) / 255
    brightness, contrast, saturation, hue = draws.factors.to(rgb.dtype).T[:, :, None, None, None]
    for operation in draws.order.T[:, :, None, None, None]:
        gain = torch.where(operation == CONTRAST, contrast, 1)
        shift = torch.where(operation == BRIGHTNESS, brightness - 1, 0)
        recoloured = _through_hsv(
            rgb, torch.where(operation == SATURATION, saturation, 1), torch.where(operation == HUE, hue, 0)
        )
        rgb = torch.where(operation >= SATURATION, recoloured, torch.addcmul(shift, rgb, gain).clamp_(0, 1))
    return torch.where(draws.order[:, :1, None, None] == NO_JITTER, images, (rgb * 255 - mean) / std)


def _through_hsv(rgb: Tensor, saturation_gain: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=1)
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    sixths = torch.where(
        value == red,
        green - blue,
        torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    ) / torch.where(chroma > 0, chroma, 1)
    saturation = (saturation_gain * chroma / (value + 1e-6)).clamp_(0, 1)
    phases = torch.arange(5, 0, -2, device=rgb.device).view(3, 1, 1)
    k = (sixths + 6 * turns + phases) % 6
    return value - value * saturation * torch.minimum(k, 4 - k).clamp_(0, 1)


def camera(images: Tensor, draws: CameraDraws, mean: Tensor, std: Tensor) -> Tensor:
    """A linear map of the colours, then contrast about each channel's mean, then gamma."""
    rgb = (draws.matrix.to(images.dtype) @ ((images * std + mean) / 255).flatten(2)).view(images.shape)
    contrast, gamma = draws.tone.to(rgb.dtype).T[:, :, None, None, None]
    rgb = torch.lerp(rgb.mean((2, 3), keepdim=True), rgb, contrast).clamp_(0, 1).pow_(gamma)
    return ((rgb * 255 - mean) / std).contiguous(memory_format=torch.channels_last)


def blur(images: Tensor, sigma: Tensor) -> Tensor:
    """Gaussian blur with mirrored edges, one axis at a time. The kernel is a tenth of the side at most."""
    n, c, h, w = images.shape
    widths = sigma.to(images.dtype).clamp_min(1e-3).repeat_interleave(c)[:, None]
    planes = images.reshape(1, n * c, h, w)
    for side, down in ((h, True), (w, False)):
        reach = (min(math.ceil(0.1 * side), MAX_TAPS) - 1) // 2
        offsets = torch.arange(-reach, reach + 1, device=images.device)
        taps = torch.softmax(-0.5 * (offsets / widths) ** 2, dim=1)
        padded = F.pad(planes, (0, 0, reach, reach) if down else (reach, reach, 0, 0), mode="reflect")
        planes = F.conv2d(padded, taps[:, None, :, None] if down else taps[:, None, None, :], groups=n * c)
    return planes.view(n, c, h, w).contiguous(memory_format=torch.channels_last)


def class_mask(labels: Tensor, chosen: Tensor) -> Tensor:
    """Where each image's label is one of its `chosen` (N×256, a flag for each label value)."""
    return chosen.gather(1, labels.flatten(1)).view_as(labels)


def view(maps: Tensor, affine: Tensor, mode: str, outside: str = "reflection") -> Tensor:
    """The square of each of the `maps` that its `affine` (N×2×3) selects, resampled to the maps' size."""
    grid = F.affine_grid(affine.to(maps.dtype), list(maps.shape), align_corners=False)
    return F.grid_sample(maps, grid, mode, padding_mode=outside, align_corners=False)


def hide_blocks(images: Tensor, keep: Tensor) -> Tensor:
    """Zero the blocks of a grid (N×rows×columns) that are not kept, which gives them the mean colour."""
    shown: Tensor = F.interpolate(keep[:, None].to(images.dtype), size=images.shape[2:], mode="nearest")
    return images * shown
