"""Drawing points from the cells that were looked at. Each pixel has a known chance, higher where it teaches."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from torch import Tensor

from copt_uda.errors import UserError

from ..method.text_teacher import text_probabilities
from .cells import Cell

EVEN_SHARE = 0.2
"""This much of the chances is spread evenly, so that no point stands for over five times the mean number of pixels."""
DOUBT, DISSENT = 2, 1
"""How much the model's doubt and the text's dissent count, each at its mean, beside a plain pixel's 1."""
BALANCE = 0.5
"""A predicted class gets points in proportion to this power of its summed merit."""
LOOKS, LOOK_WIDTH = 40, 24
"""The features are grouped into this many kinds, by this many principal components."""


class Point(NamedTuple):
    image: int
    x: int
    y: int
    weight: float
    """The number of pixels that it stands for: 1 over its chance."""


def draw_points(
    cells: Sequence[Cell], cell_chance: float, count: int, text_readout: Tensor | None, rng: np.random.Generator
) -> list[Point]:
    """In a random order, so that the first few are a fair sample too."""
    pixels = np.concatenate([np.zeros(0), *(cell.pixels.ravel() for cell in cells)])
    if (places := np.count_nonzero(pixels)) < count:
        raise UserError(f"The target has only {places:,} places without a label to ask about. Lower --points.")
    starts = np.cumsum([0, *(len(cell.features) for cell in cells)])
    features = torch.cat([cell.features for cell in cells])
    positions = torch.cat([cell.positions.flatten() + int(start) for cell, start in zip(cells, starts, strict=False)])
    predicted = torch.cat([cell.predicted.flatten() for cell in cells])

    merit = pixels * _merit(cells, features, positions, predicted, text_readout).numpy()
    merit /= np.bincount(predicted, merit).clip(1e-9)[predicted] ** (1 - BALANCE)
    chances = _capped((1 - EVEN_SHARE) * merit / merit.sum() + EVEN_SHARE * pixels / pixels.sum(), count)
    # Even steps through the blocks, sorted by class and look, give each of those its fair share of the points.
    order = np.argsort((predicted * LOOKS + _looks(features)[positions]).numpy().astype(np.int16), kind="stable")
    totals = chances[order].cumsum()
    chosen = order[np.searchsorted(totals, (np.arange(count) + rng.random()) * totals[-1] / count, side="right")]

    firsts, points = np.cumsum([0, *(cell.pixels.size for cell in cells)]), []
    for block in rng.permutation(chosen).tolist():
        number = int(np.searchsorted(firsts, block, side="right")) - 1
        x, y = _pixel_in(cells[number], block - int(firsts[number]), rng)
        points.append(Point(cells[number].image, x, y, float(pixels[block] / (chances[block] * cell_chance))))
    return points


def _merit(
    cells: Sequence[Cell], features: Tensor, positions: Tensor, predicted: Tensor, readout: Tensor | None
) -> Tensor:
    """Edges count for less, as answers there are hard to give and say little about the regions on either side."""
    merit = 1 + DOUBT * _relative(torch.cat([cell.doubt.flatten() for cell in cells]))
    if readout is not None:
        text = text_probabilities(features[:, :, None, None], readout)[:, :, 0, 0]
        merit += DISSENT * _relative(text.amax(1)[positions] - text[positions, predicted])
    return merit * torch.cat([(cell.strange * cell.inner**2).flatten() for cell in cells])


def _relative(values: Tensor) -> Tensor:
    return values / values.mean().clamp_min(1e-6)


def _looks(features: Tensor) -> Tensor:
    some = features[:: len(features) // 4000 + 1]
    components = torch.linalg.eigh(some.T.cov(correction=0))[1][:, -LOOK_WIDTH:]
    with warnings.catch_warnings(action="ignore"):  # about plain images, which have fewer looks
        groups = KMeans(min(LOOKS, len(some)), n_init=1, max_iter=15, random_state=0).fit((some @ components).numpy())
    return torch.from_numpy(groups.predict((features @ components).numpy()))


def _capped(shares: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Chances in these proportions that add up to `count`. What would exceed 1 goes to the others."""
    chances = count * shares
    while chances.max() > 1:
        sure = chances >= 1
        chances = np.where(sure, 1, shares * (count - sure.sum()) / max(shares[~sure].sum(), 1e-12))
    return chances


def _pixel_in(cell: Cell, block: int, rng: np.random.Generator) -> tuple[int, int]:
    row, column = divmod(block, cell.pixels.shape[1])
    (top, bottom), (left, right) = cell.edges[0][row : row + 2], cell.edges[1][column : column + 2]
    y, x = rng.choice(np.argwhere(cell.free[top:bottom, left:right]))
    return int(cell.box.columns.start + left + x), int(cell.box.rows.start + top + y)
