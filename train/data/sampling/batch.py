"""All that one step consumes: its images, and its random choices, drawn beforehand."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from copt_uda.models.network import Network

from ...config.plan import Plan
from ...config.schema import ColourConfig

NO_JITTER = -1
NO_BLUR = 0.0

MARGIN, USED, PADDING = range(3)
"""What a target pixel is. Only USED ones are trained on, and PADDING is no part of the image."""


class Images(NamedTuple):
    source: Tensor
    """N×3×H×W: bytes from the loader, normalised for the step."""
    labels: Tensor
    target: Tensor
    """Like `source`, and empty in a step without self-training."""
    target_pixels: Tensor
    """N×H×W of MARGIN, USED or PADDING."""


class ColourDraws(NamedTuple):
    order: Tensor
    """N×4: the operations in the order they are applied, or NO_JITTER."""
    factors: Tensor
    """N×4: brightness, contrast and saturation (1 changes nothing), and hue in full turns."""
    sigma: Tensor
    """N: the blur's width, or NO_BLUR."""


class CameraDraws(NamedTuple):
    matrix: Tensor
    """N×3×3: exposure, white balance, saturation and hue, as one linear map of RGB."""
    tone: Tensor
    """N×2: the contrast's gain, and the gamma."""
    sigma: Tensor


Colours = ColourDraws | CameraDraws


class Draws(NamedTuple):
    corners: Tensor
    """3×2: where the detail crop of the source, mixed and masked pass begins."""
    mix_classes: Tensor
    """N×256: whether each label value is pasted from the source image."""
    keep_blocks: Tensor
    source_colour: Colours
    mix_colour: Colours
    masked_colour: Colours
    masked_view: Tensor
    """N×2×3: the affine map from the masked pass's view into the crop, where each spans −1 to 1."""


class Batch(NamedTuple):
    images: Images
    draws: Draws


def map_tensors[T](function: Callable[[Tensor], Tensor], tree: T) -> T:
    node: Any = tree
    mapped = function(node) if isinstance(node, Tensor) else type(node)(*(map_tensors(function, x) for x in node))
    return cast(T, mapped)


def tensors_of(tree: Any) -> Iterator[Tensor]:
    if isinstance(tree, Tensor):
        yield tree
    else:
        for node in tree:
            yield from tensors_of(node)


def draw(rng: np.random.Generator, plan: Plan, network: Network, label_values: np.ndarray) -> Draws:
    """`label_values` are the distinct values in the whole batch's source labels, the ignored one included."""
    n, crop = plan.batch_size, plan.data.crop
    mix_classes = np.zeros((n, 256), bool)
    for chosen in mix_classes:
        chosen[rng.choice(label_values, (len(label_values) + 1) // 2, replace=False)] = True
    blocks = max(round(crop / plan.masking.block), 1)
    return Draws(
        corners=torch.tensor([network.draw_corner(rng, (crop, crop)) for _ in range(3)]),
        mix_classes=torch.from_numpy(mix_classes),
        keep_blocks=torch.from_numpy(rng.random((n, blocks, blocks)) > plan.masking.ratio),
        source_colour=draw_colour(rng, plan.colour, n, shared=False),
        mix_colour=draw_colour(rng, plan.colour, n, shared=False),
        masked_colour=draw_colour(rng, plan.colour, n, shared=True),
        masked_view=_draw_view(rng, plan),
    )


def _draw_view(rng: np.random.Generator, plan: Plan) -> Tensor:
    """A square within the crop or round it, mirrored if that is asked for and the data allows it."""
    mirrored = plan.masking.mirror and plan.data.flip
    side = plan.masking.zoom ** -rng.random((plan.batch_size, 1, 1))
    middle = (1 - side) * rng.uniform(-1, 1, (plan.batch_size, 2, 1))
    return torch.from_numpy(np.concatenate([side * np.diag([-1 if mirrored else 1, 1]), middle], axis=2)).float()


def draw_colour(rng: np.random.Generator, colour: ColourConfig, n: int, shared: bool) -> Colours:
    """One toss each decides jitter and blur for the whole batch. `shared` gives it one order and one sigma."""
    if colour.kind == "camera":
        return _draw_camera(rng, colour, n)
    jittered, blurred = rng.random(2) < (colour.jitter_probability, colour.blur_probability)
    factors = rng.uniform(-colour.jitter, colour.jitter, (n, 4)) + np.array([1, 1, 1, 0])
    factors[:, 3] *= _hue_tosses(rng, colour, n)
    order = rng.permuted(np.tile(np.arange(4), (n, 1)), axis=1)
    sigma = rng.uniform(0.15, 1.15, n)
    if shared:
        order[:], sigma[:] = order[0], sigma[0]
    return ColourDraws(
        torch.from_numpy(np.where(jittered, order, NO_JITTER)),
        torch.from_numpy(factors).float(),
        torch.from_numpy(np.where(blurred, sigma, NO_BLUR)).float(),
    )


def _hue_tosses(rng: np.random.Generator, colour: ColourConfig, n: int) -> np.ndarray:
    """Which images may change their hue or lose it. Where all may, no random number is spent."""
    return rng.random(n) < colour.hue_probability if colour.hue_probability < 1 else np.ones(n, bool)


def _draw_camera(rng: np.random.Generator, colour: ColourConfig, n: int) -> CameraDraws:
    """What another camera, or other light, does to a picture. Each image has its own tosses."""
    strength = colour.jitter * (rng.random((n, 1, 1)) < colour.jitter_probability)

    def spread(reach: float, rows: int = 1) -> np.ndarray:
        return reach * strength * rng.uniform(-1, 1, (n, rows, 1))

    grey, turn = np.full((3, 3), 1 / 3), np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
    angle, saturation, greyed = spread(3), np.exp(spread(2.5)), rng.random((n, 1, 1)) < strength / 2
    turned = _hue_tosses(rng, colour, n).reshape(n, 1, 1)
    angle, saturation = angle * turned, saturation * ~(greyed & turned)
    matrix = grey + saturation * (np.cos(angle) * (np.eye(3) - grey) + np.sin(angle) * turn)
    matrix *= np.exp(spread(2) + spread(0.5, rows=3))
    tone = np.exp(np.concatenate([spread(2.5), spread(2)], axis=1))[:, :, 0]
    sigma = np.where(rng.random(n) < colour.blur_probability, rng.uniform(0.15, 1.15, n), NO_BLUR)
    return CameraDraws(*(torch.from_numpy(values).float() for values in (matrix, tone, sigma)))
