"""timm's plain vision transformers (ViT, DeiT, DINOv2, DINOv3, EVA, CLIP, SigLIP), at any input size."""

from fractions import Fraction
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..precision import no_autocast, widen
from .encoder import Encoder
from .layers import resize, to_maps

FEW_TOKENS = 1100
"""Up to here, two plain bfloat16 products are over twice as fast on a CPU as its fused attention."""


class Tokens(NamedTuple):
    values: Tensor  # N×L×C: the class and register tokens, then the patches, row by row
    grid: list[int]
    rotations: Tensor | None  # the patches' rotary positions, in a model that has them


class ViT(Encoder):
    """Images are resized by `scale`, to the nearest whole number of patches. There is one feature map."""

    def __init__(self, body: Any, scale: float, antialias: bool):
        super().__init__()
        body.attn_pool = body.fc_norm = None
        self.body, self.antialias, self.scale = body, antialias, Fraction(scale).limit_denominator(10_000)
        self.widths, self.strides = (body.embed_dim,), body.patch_embed.patch_size[:1]

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.as_map(self.run(self.embed(images)))]

    def embed(self, images: Tensor) -> Tokens:
        body, up, down = self.body, self.scale.numerator, self.scale.denominator * self.strides[0]
        # round(side * up / down), in the integer arithmetic that an exported graph can follow.
        grid = [max((2 * s * up + down - 1 + s * up // down % 2) // (2 * down), 1) for s in images.shape[2:]]
        with no_autocast(images.device):  # bfloat16 would blur neighbouring grey levels
            patches = body.patch_embed(resize(images, [self.strides[0] * count for count in grid]))
        extra = [t for kind in ("cls", "reg", "dist") if (t := getattr(body, f"{kind}_token", None)) is not None]
        values = torch.cat([*(t.expand(images.shape[0], -1, -1) for t in extra), patches.flatten(1, 2)], dim=1)
        values = values if body.pos_embed is None else values + self._positions(grid)
        rotations = body.rope.get_embed(shape=grid) if getattr(body, "rope", None) else None
        return Tokens(body.norm_pre(values), grid, rotations)

    def run(self, tokens: Tokens, start: int = 0, stop: int | None = None) -> Tokens:
        """The tokens after the blocks from `start` up to `stop`."""
        values, grid, rotations = tokens
        mixed_on_cpu = values.device.type == "cpu" and torch.is_autocast_enabled("cpu")
        for i, block in list(enumerate(self.body.blocks))[start:stop]:
            getattr(block, "attn", block).fused_attn = not (mixed_on_cpu and values.shape[1] <= FEW_TOKENS)
            rope = {} if rotations is None else {"rope": rotations[i] if self.body.rope_mixed else rotations}
            values = block(values, **rope)
        return Tokens(values, grid, rotations)

    def as_map(self, tokens: Tokens) -> Tensor:
        """The patches of any block's tokens, through the final norm."""
        return to_maps(self.body.norm(tokens.values[:, self.body.num_prefix_tokens :]).unflatten(1, tokens.grid))

    def units(self) -> list[nn.Module]:
        return list(self.body.blocks)

    def _positions(self, grid: list[int]) -> Tensor:
        """Bicubic resizing as a matrix for each axis, which is too quick to be worth caching."""
        stored, (h, w) = widen(self.body.pos_embed[0]), self.body.patch_embed.grid_size
        eye = torch.eye(max(h, w), dtype=stored.dtype, device=stored.device)
        with no_autocast(stored.device):
            rows, columns = (
                F.interpolate(eye[None, None, :old, :old], (new, old), mode="bicubic", antialias=self.antialias)[0, 0]
                for old, new in zip((h, w), grid, strict=True)
            )
            resized = columns @ (rows @ stored[-h * w :].reshape(h, -1)).unflatten(1, (w, -1))
        extra = F.pad(stored[: -h * w], (0, 0, 0, self.body.num_prefix_tokens + h * w - len(stored)))
        return torch.cat([extra, resized.flatten(0, 1)]).to(self.body.pos_embed.dtype)
