"""DINOv2 vision transformers (Oquab et al., 2023).

They are written out here, so that the tensor names in saved models do not follow another library's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .encoder import Encoder
from .layers import Residual, attend, resize, to_maps, to_pixels

VARIANTS = {"dinov2-small": (384, 12), "dinov2-base": (768, 12), "dinov2-large": (1024, 24)}
"""Width and depth."""
PATCH = 14
HEAD_WIDTH = 64
POSITION_GRID = 37


class Block(nn.Module):
    def __init__(self, width: int, drop_rate: float):
        super().__init__()
        self.add = Residual(drop_rate)
        self.scale1 = nn.Parameter(torch.ones(width))
        self.scale2 = nn.Parameter(torch.ones(width))
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        queries, keys, values = self.qkv(self.norm1(tokens)).chunk(3, dim=-1)
        attended = self.proj(attend(queries, keys, values, tokens.shape[-1] // HEAD_WIDTH))
        tokens = self.add(tokens, self.scale1 * attended)
        mixed = self.fc2(F.gelu(self.fc1(self.norm2(tokens))))
        result: Tensor = self.add(tokens, self.scale2 * mixed)
        return result


class DINOv2(Encoder):
    """Images are resized by `scale`, to the nearest whole number of patches. There is one feature map."""

    strides = (PATCH,)

    def __init__(self, name: str, drop_path: float, scale: float):
        super().__init__()
        width, depth = VARIANTS[name]
        self.widths = (width,)
        self.scale = scale
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + POSITION_GRID**2, width))
        self.embed = nn.Conv2d(3, width, PATCH, stride=PATCH)
        self.blocks = nn.Sequential(*(Block(width, drop_path * i / (depth - 1)) for i in range(depth)))
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward(self, images: Tensor) -> list[Tensor]:
        grid = [max(round(side * self.scale / PATCH), 1) for side in images.shape[2:]]
        patches = self.embed(resize(images, [PATCH * cells for cells in grid]))
        positions = to_maps(self.positions[:, 1:].unflatten(1, (POSITION_GRID, POSITION_GRID)))
        patches = patches + F.interpolate(positions, size=grid, mode="bicubic", align_corners=False)
        first = (self.class_token + self.positions[:, :1]).expand(len(images), -1, -1)
        tokens = self.blocks(torch.cat([first, to_pixels(patches).flatten(1, 2)], dim=1))
        return [to_maps(self.norm(tokens[:, 1:]).unflatten(1, grid))]

    def units(self) -> list[nn.Module]:
        return list(self.blocks)
