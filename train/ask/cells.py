"""Looking at a sample of a role's images. Each is cut into cells, of at most one of the model's windows."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from copt_uda.inference.model_file import Model
from copt_uda.inference.preprocessing import resize_image
from copt_uda.inference.segmenter import enough_memory
from copt_uda.io.images import Picture, Range
from copt_uda.io.large import release
from copt_uda.models.layers import to_pixels
from copt_uda.precision import true_float32
from copt_uda.progress import track

from ..data.sampling.crops import Box
from ..data.sampling.survey import Survey
from ..scoring.scores import read_as_predicted

BLOCKS = 56
"""Along a window's side. The pixels of a block share one chance of being drawn."""
WHOLE_IMAGE_WINDOW = 512
"""The largest, for a model that has no windows."""

Mask = NDArray[np.bool_]


class Cell(NamedTuple):
    """The maps have a value for each block."""

    image: int
    box: Box
    free: Mask
    """Which of the box's pixels may be asked about."""
    edges: list[NDArray[np.int64]]
    """Of the blocks' rows and columns, within the box."""
    pixels: NDArray[np.int64]
    """A map of how many pixels are free."""
    predicted: Tensor
    doubt: Tensor
    """A map of 1 less the highest probability, nearby."""
    inner: Tensor
    """A map of the share of the neighbouring blocks that get the same class."""
    strange: Tensor
    """A map of how unlike any part of the source a block looks, or of ones."""
    features: Tensor
    """P×C: the encoder's unit vectors."""
    positions: Tensor
    """A map of indices into `features`."""


class Cells:
    def __init__(
        self, model: Model, survey: Survey, value_range: Range | None, answered: Callable[[int, Box], Mask | None]
    ):
        """`answered` gives the pixels of a box in the survey's image of that index whose class is known, if any is."""
        self.model, self.survey, self.range, self.answered = model, survey, value_range, answered
        sizes = [
            model.preprocessing.working_size((w, h), survey.pixel_size(i)) for i, (w, h) in enumerate(survey.sizes)
        ]
        self.window = model.preprocessing.window or min(-(-int(np.max(sizes)) // 32) * 32, WHOLE_IMAGE_WINDOW)
        self.scales = np.array(sizes)[:, ::-1] / survey.sizes[:, ::-1]
        self.grids = np.minimum(-(-np.array(sizes) // self.window), survey.sizes)[:, ::-1]
        self.ends = self.grids.prod(1).cumsum()
        self.picture = lru_cache(maxsize=1)(self._picture)
        self.source_features: Tensor | None = None

    def sample(self, count: int, rng: np.random.Generator, title: str) -> tuple[list[Cell], float]:
        """About `count` cells with free pixels, evenly spread, and the chance that any one had of being among them."""
        total, with_data = int(self.ends[-1]), self.survey.areas.sum() / self.survey.sizes.prod(1).sum()
        stride = max(round(total * with_data / count), 1)
        starts = np.arange(0, total, stride)
        numbers = [n for n in (starts + rng.integers(stride, size=len(starts))).tolist() if n < total]
        return list(filter(None, map(self.look, track(numbers, title, len(numbers))))), 1 / stride

    def look(self, number: int) -> Cell | None:
        index = int(np.searchsorted(self.ends, number, side="right"))
        picture, grid = self.picture(index), self.grids[index].tolist()
        place = divmod(number - int(self.ends[index]) + grid[0] * grid[1], grid[1])
        box = Box(*_spans(picture.pixels.shape, grid, place))
        pixels = picture.pixels[box]
        free = np.broadcast_to(True, pixels.shape[:2]) if picture.valid is None else np.array(picture.valid[box])
        if (answered := self.answered(index, box)) is not None:
            free = free & ~answered
        if not free.any():
            return None
        height, width = (self.scales[index] * free.shape).round().clip(1, self.window).astype(int).tolist()
        probabilities, features = self._read(resize_image(np.ascontiguousarray(pixels), (width, height)))
        release()

        blocks = [
            min(-(-side * BLOCKS // self.window), full) for side, full in zip((height, width), free.shape, strict=True)
        ]
        edges = [np.arange(n + 1) * full // n for n, full in zip(blocks, free.shape, strict=True)]
        counts = np.add.reduceat(np.add.reduceat(free, edges[0][:-1], 0, np.int64), edges[1][:-1], 1)
        top, predicted = F.adaptive_avg_pool2d(probabilities, (blocks[0], blocks[1])).max(0)
        doubt = F.avg_pool2d(1 - top[None], 5, 1, 2, count_include_pad=False)[0]
        neighbours = F.unfold(F.pad(predicted[None].float(), (1, 1, 1, 1), mode="replicate"), 3).view(9, *blocks)
        numbered = torch.arange(features.shape[2] * features.shape[3]).view(1, 1, *features.shape[2:]).float()
        positions = F.interpolate(numbered, blocks, mode="nearest-exact")[0, 0].long()
        inner = (neighbours == predicted).float().mean(0)
        vectors, strange = to_pixels(features).flatten(0, 2), torch.ones_like(inner)
        if self.source_features is not None:
            strange = (1 - (vectors @ self.source_features.T).amax(1)).clamp_min(0.01).sqrt()[positions]
        return Cell(index, box, free, edges, counts, predicted, doubt, inner, strange, vectors, positions)

    def _picture(self, index: int) -> Picture:
        return read_as_predicted(self.survey.split.samples[index], self.model.preprocessing, self.range)

    @torch.no_grad()
    @enough_memory()
    def _read(self, pixels: NDArray[np.uint8]) -> tuple[Tensor, Tensor]:
        """The K×H×W probabilities, and the 1×C×h×w features. The cell is mirrored at its edges to fill a window."""
        network, (height, width) = self.model.network, pixels.shape[:2]
        padded = np.pad(pixels, [(0, self.window - height), (0, self.window - width), (0, 0)], "symmetric")
        images = torch.from_numpy(padded).to(network.mean.device).permute(2, 0, 1)[None]
        with true_float32(), self.model.autocast():
            logits, features = network.predict_with_features(network.normalise(images))
        rows, columns = (max(round(side * features.shape[2] / self.window), 1) for side in (height, width))
        features = F.normalize(features[:, :, :rows, :columns].float(), dim=1)
        return logits[0, :, :height, :width].float().softmax(0).cpu(), features.cpu()


def _spans(sides: tuple[int, ...], grid: list[int], place: tuple[int, int]) -> Iterator[slice]:
    for side, count, at in zip(sides[:2], grid, place, strict=True):
        yield slice(at * side // count, (at + 1) * side // count)
