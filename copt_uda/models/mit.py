"""The Mix Transformer encoders of SegFormer (Xie et al., 2021). Tokens are kept as N×H×W×C."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from .encoder import Encoder
from .layers import Residual, to_maps, to_pixels

_WIDE = (64, 128, 320, 512)
VARIANTS = {
    "mit-b0": ((32, 64, 160, 256), (2, 2, 2, 2)),
    "mit-b1": (_WIDE, (2, 2, 2, 2)),
    "mit-b2": (_WIDE, (3, 4, 6, 3)),
    "mit-b3": (_WIDE, (3, 4, 18, 3)),
    "mit-b4": (_WIDE, (3, 8, 27, 3)),
    "mit-b5": (_WIDE, (3, 6, 40, 3)),
}
"""The widths and depths of the four stages."""
HEADS = (1, 2, 5, 8)
REDUCTIONS = (8, 4, 2, 1)


class Attention(nn.Module):
    """Every pixel attends to a copy of the map that is `reduction` times smaller."""

    def __init__(self, width: int, heads: int, reduction: int):
        super().__init__()
        self.heads = heads
        self.reduction = reduction
        self.q = nn.Linear(width, width)
        self.kv = nn.Linear(width, 2 * width)
        self.proj = nn.Linear(width, width)
        if reduction > 1:
            self.sr = nn.Conv2d(width, width, reduction, stride=reduction)
            self.norm = nn.LayerNorm(width, eps=1e-5)

    def forward(self, pixels: Tensor) -> Tensor:
        reduced = self.norm(to_pixels(self.sr(to_maps(pixels)))) if self.reduction > 1 else pixels
        parts = self.q(pixels.flatten(1, 2)), *self.kv(reduced.flatten(1, 2)).chunk(2, dim=-1)
        q, k, v = (tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2) for tokens in parts)
        attended: Tensor = self.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return attended.view(pixels.shape)


class MixFFN(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.fc1 = nn.Linear(width, 4 * width)
        self.dwconv = nn.Conv2d(4 * width, 4 * width, 3, padding=1, groups=4 * width)
        self.fc2 = nn.Linear(4 * width, width)

    def forward(self, pixels: Tensor) -> Tensor:
        mixed: Tensor = self.fc2(F.gelu(to_pixels(self.dwconv(to_maps(self.fc1(pixels))))))
        return mixed


class Block(nn.Module):
    def __init__(self, width: int, heads: int, reduction: int, drop_rate: float):
        super().__init__()
        self.add = Residual(drop_rate)
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = Attention(width, heads, reduction)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = MixFFN(width)

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = self.add(pixels, self.attn(self.norm1(pixels)))
        result: Tensor = self.add(pixels, self.mlp(self.norm2(pixels)))
        return result


class Stage(nn.Module):
    def __init__(self, embed: nn.Conv2d, blocks: list[Block]):
        super().__init__()
        self.embed = embed
        self.embed_norm = nn.LayerNorm(embed.out_channels, eps=1e-5)
        self.blocks = nn.Sequential(*blocks)
        self.norm = nn.LayerNorm(embed.out_channels, eps=1e-6)

    def forward(self, maps: Tensor) -> Tensor:
        return to_maps(self.norm(self.blocks(self.embed_norm(to_pixels(self.embed(maps))))))


class MiT(Encoder):
    strides = (4, 8, 16, 32)

    def __init__(self, name: str, drop_path: float):
        super().__init__()
        self.widths, depths = VARIANTS[name]
        rates = (drop_path * block / (sum(depths) - 1) for block in range(sum(depths)))
        self.stages = nn.ModuleList()
        for s, (inputs, width) in enumerate(zip((3, *self.widths), self.widths, strict=False)):
            embed = nn.Conv2d(inputs, width, 3, 2, 1) if s else nn.Conv2d(inputs, width, 7, 4, 3)
            blocks = [Block(width, HEADS[s], REDUCTIONS[s], next(rates)) for _ in range(depths[s])]
            self.stages.append(Stage(embed, blocks))
        self.apply(_initialise)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [images]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def units(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, Block)]


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, std=0.02)
        nn.init.zeros_(module.bias)
    elif isinstance(module, nn.Conv2d) and module.bias is not None:
        fan_out = module.out_channels * math.prod(module.kernel_size) / module.groups
        nn.init.normal_(module.weight, std=math.sqrt(2 / fan_out))
        nn.init.zeros_(module.bias)
