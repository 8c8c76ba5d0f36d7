"""What the two image encoders see in a picture. None of it depends on the classes."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...inference.preprocessing import resize_image
from ...io.images import Pixels
from ...models.architecture import Architecture
from ...models.pretrained import PRETRAINED, load_pretrained
from ...models.windows import average_windows, in_batches
from ...precision import has_bfloat16

DINO = "dinov2-small"
DINO_WINDOW = (32, 44)
"""In patches."""
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
SQUEEZE = 1.15
"""An image up to this much longer than a whole number of windows is squeezed into them."""
TOKENS_AT_ONCE = 4096


class Features(NamedTuple):
    clip: Sequence[Tensor]
    """For each scale, a D×h×w map of unit vectors in the space of CLIP's text embeddings."""
    dino: Tensor
    """C×h×w: DINOv2's unit vectors, which are alike on one kind of thing."""


class ClipPatches:
    """The value vectors of CLIP's last block, projected without its attention, residual or MLP, which blur them."""

    def __init__(self, tower: Any, device: torch.device):
        self.tower, self.device = tower.eval().to(device, _dtype(device)), device
        self.patch, self.window = tower.patch_size[0], tower.grid_size
        self.scales = (0.75, 1.0) if self.patch <= 16 else (0.75, 1.0, 1.5)

    @staticmethod
    def reads(tower: Any, width: int) -> bool:
        """Whether the tower is a plain vision transformer whose output has this width."""
        from open_clip.transformer import ResidualAttentionBlock, VisionTransformer

        plain = isinstance(tower, VisionTransformer) and tower.attn_pool is None and tower.output_dim == width
        return plain and isinstance(tower.transformer.resblocks[-1], ResidualAttentionBlock)

    def __call__(self, image: Pixels, size: tuple[int, int]) -> list[Tensor]:
        maps = []
        for scale in self.scales:
            grid = [
                max(_patches(side * scale / self.patch, n), n) for side, n in zip(size[::-1], self.window, strict=True)
            ]
            images = _network_input(image, grid, self.patch, self.tower.preprocess_cfg, self.device)
            maps.append(_by_windows(self._encode, images, self.patch, self.window))
        return maps

    def _encode(self, windows: Tensor) -> Tensor:
        tower = self.tower
        *blocks, last = tower.transformer.resblocks
        tokens = tower._embeds(windows)
        for block in blocks:
            tokens = block(tokens)
        weight, bias = last.attn.in_proj_weight.chunk(3)[2], last.attn.in_proj_bias.chunk(3)[2]
        values = F.linear(last.ln_1(tokens[:, 1:]), weight, bias)
        vectors: Tensor = tower.ln_post(last.ls_1(last.attn.out_proj(values))) @ tower.proj
        return vectors.transpose(1, 2).reshape(len(windows), -1, *self.window)


class DinoPatches:
    def __init__(self, device: torch.device):
        self.encoder, self.device = Architecture(encoder=DINO).build_encoder(), device
        load_pretrained(self.encoder, DINO, PRETRAINED)
        self.encoder.eval().to(device, _dtype(device))

    def __call__(self, image: Pixels, size: tuple[int, int]) -> Tensor:
        patch = self.encoder.strides[0]
        grid = [max(round(side / patch), 1) for side in size[::-1]]
        # Equal windows, as few as will do.
        rows = math.ceil(grid[0] / math.ceil(grid[0] / DINO_WINDOW[0]))
        columns = math.ceil(grid[1] / math.ceil(grid[1] / DINO_WINDOW[1]))
        images = _network_input(image, grid, patch, IMAGENET, self.device)
        return _by_windows(lambda windows: self.encoder(windows)[0], images, patch, (rows, columns))


def _dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def _patches(exact: float, window: int) -> int:
    whole = window * int(exact / window)
    return whole if exact <= SQUEEZE * whole else round(exact)


def _network_input(image: Pixels, grid: Sequence[int], patch: int, colours: Any, device: torch.device) -> Tensor:
    pixels = torch.tensor(resize_image(image, (grid[1] * patch, grid[0] * patch)), device=device) / 255
    pixels = (pixels - pixels.new_tensor(colours["mean"])) / pixels.new_tensor(colours["std"])
    return pixels.permute(2, 0, 1).to(_dtype(device))


@torch.no_grad()
def _by_windows(encode: Callable[[Tensor], Tensor], image: Tensor, patch: int, window: Sequence[int]) -> Tensor:
    """A unit vector for each patch, from the fewest windows that cover the image."""
    grid, (h, w) = [side // patch for side in image.shape[1:]], window
    tops, lefts = (
        torch.linspace(0, n - k, math.ceil(n / k)).round().int().tolist() for n, k in zip(grid, window, strict=True)
    )
    corners = list(product(tops, lefts))
    crops = [image[None, :, y * patch : (y + h) * patch, x * patch : (x + w) * patch] for y, x in corners]
    vectors = in_batches(lambda batch: encode(batch).float(), crops, max(TOKENS_AT_ONCE // (h * w), 1))
    return F.normalize(average_windows(vectors, corners, grid)[0], dim=0)
