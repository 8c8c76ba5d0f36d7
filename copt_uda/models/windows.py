"""Sliding windows over a map."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product

import torch
from torch import Tensor


def window_starts(length: int, window: int) -> list[int]:
    """Where windows that overlap by half begin. The last is pulled back inside, never padded."""
    last = max(length - window, 0)
    return [*range(0, last, window // 2), last]


def average_windows(windows: Iterable[Tensor], corners: Sequence[tuple[int, int]], size: Sequence[int]) -> Tensor:
    """Lay N×C×h×w windows at their (y, x) corners on a map of `size`, averaging where they overlap."""
    for i, (window, (y, x)) in enumerate(zip(windows, corners, strict=True)):
        if i == 0:
            total, cover = window.new_zeros(*window.shape[:2], *size), window.new_zeros(*size)
        rows, columns = slice(y, y + window.shape[2]), slice(x, x + window.shape[3])
        total[:, :, rows, columns] += window
        cover[rows, columns] += 1
    return total / cover


def sliding_bands(predict: Callable[[Tensor], Tensor], images: Tensor, window: int, batch: int = 1) -> Iterator[Tensor]:
    """The average of `predict` over square windows, in bands from top to bottom.

    Windows run `batch` at a time and finished rows are handed on, so memory does not grow with the height.
    """
    h, w = images.shape[2:]
    tops, lefts = window_starts(h, window), window_starts(w, window)
    crops = [images[:, :, y : y + window, x : x + window] for y, x in product(tops, lefts)]
    batches = (predict(torch.cat(crops[first : first + batch])) for first in range(0, len(crops), batch))
    windows = (logits for several in batches for logits in several.split(len(images)))
    strips: dict[int, Tensor] = {}
    for top, bottom in zip(tops, [*tops[1:], h], strict=True):
        strips = {y: strip for y, strip in strips.items() if y + window > top}
        strips[top] = average_windows(islice(windows, len(lefts)), [(0, x) for x in lefts], (min(window, h), w))
        parts = [strip[:, :, top - y : bottom - y] for y, strip in strips.items()]
        yield average_windows(parts, [(0, 0)] * len(parts), (bottom - top, w))


def crop_at(maps: Tensor, corner: Tensor, side: int) -> Tensor:
    """Crop the last two axes. `corner` is (y, x) on the device, so that no shape depends on its value."""
    offsets = torch.arange(side, device=maps.device)
    return maps.index_select(-2, corner[0] + offsets).index_select(-1, corner[1] + offsets)


def place_at(maps: Tensor, corner: Tensor, size: Sequence[int]) -> Tensor:
    """The reverse of `crop_at`: `maps` at `corner`, with zeros round it up to `size`."""
    for axis, start, length in zip((-2, -1), corner, size, strict=True):
        shape = list(maps.shape)
        shape[axis] = length
        positions = start + torch.arange(maps.shape[axis], device=maps.device)
        maps = maps.new_zeros(shape).index_copy(axis, positions, maps)
    return maps
