"""Sliding windows over a map."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

import torch
from torch import Tensor

from ..progress import report_part


def window_starts(length: int, window: int, overlap: int | None = None) -> list[int]:
    """Where the fewest windows begin that overlap by this much, evenly spread. None lies beyond the edge.

    Without an `overlap` they are the paper's, which overlap by half, and of which the last is pulled back inside.
    """
    last = max(length - window, 0)
    if overlap is None:
        return [*range(0, last, window // 2), last]
    steps = -(-last // (window - overlap))
    return [number * last // max(steps, 1) for number in range(steps + 1)]


def average_windows(windows: Iterable[Tensor], corners: Sequence[tuple[int, int]], size: Sequence[int]) -> Tensor:
    """Lay N×C×h×w windows at their (y, x) corners on a map of `size`, averaging where they overlap."""
    for i, (window, (y, x)) in enumerate(zip(windows, corners, strict=True)):
        if i == 0:
            total, cover = window.new_zeros(*window.shape[:2], *size), window.new_zeros(*size)
        rows, columns = slice(y, y + window.shape[2]), slice(x, x + window.shape[3])
        total[:, :, rows, columns] += window
        cover[rows, columns] += 1
    return total / cover


def sliding_bands(
    predict: Callable[[Tensor], Tensor], images: Tensor, window: int, batch: int = 1, overlap: int | None = None
) -> Iterator[Tensor]:
    """The average of `predict` over square windows, in bands from top to bottom.

    Windows run `batch` at a time and finished rows are handed on, so memory does not grow with the height.
    With an `overlap`, a pixel counts for less the nearer it is to its window's edge, which leaves no seams.
    """
    h, w = images.shape[2:]
    tops, lefts = window_starts(h, window, overlap), window_starts(w, window, overlap)
    crops = [images[:, :, y : y + window, x : x + window] for y, x in product(tops, lefts)]
    windows = in_batches(predict, crops, batch, report_part)
    down, across = _shares(tops, h, window, overlap), _shares(lefts, w, window, overlap).to(images.device)
    unfinished = None
    for top, bottom, shares in zip(tops, [*tops[1:], h], down.to(images.device), strict=True):
        for left, column_shares, logits in zip(lefts, across, windows, strict=False):
            if left == 0:
                strip = logits.new_zeros(*logits.shape[:3], w)
            weights = (shares[:, None] * column_shares).to(logits.dtype)
            strip[..., left : left + window].addcmul_(logits, weights)
        if unfinished is not None:
            strip[:, :, : unfinished.shape[2]] += unfinished
        unfinished = strip[:, :, bottom - top :].clone()
        yield strip[:, :, : bottom - top]


def _shares(starts: list[int], length: int, window: int, overlap: int | None) -> Tensor:
    """Along one axis, how much each pixel of each window counts. Where windows overlap, their shares add up to 1."""
    from_start = torch.arange(1, min(window, length) + 1, dtype=torch.float64)
    weights = torch.ones_like(from_start) if overlap is None else torch.minimum(from_start, from_start.flip(0))
    cover = weights.new_zeros(length)
    for start in starts:
        cover[start : start + window] += weights
    return torch.stack([weights / cover[start : start + window] for start in starts])


def resized_bands(bands: Iterable[Tensor], old: int, new: int, rows_at_once: int) -> Iterator[Tensor]:
    """An N×C×H×W map of `old` rows that comes in bands, resized bilinearly to `new` rows, in bands of a few each."""
    pieces = (piece for band in bands for piece in band.split(max(rows_at_once * old // new, 1), dim=2))
    if old == new:
        yield from pieces
        return
    places = ((torch.arange(new, dtype=torch.float64) + 0.5) * old / new - 0.5).clamp(0, old - 1)
    above, below = places.floor().long(), places.ceil().long()
    seen, done, last_row = 0, 0, None
    for piece in pieces:
        seen += piece.shape[2]
        maps = piece if last_row is None else torch.cat([last_row, piece], dim=2)
        rows = slice(done, int(torch.searchsorted(below, seen)))
        upper, lower = (maps[:, :, side[rows] - seen] for side in (above, below))  # counted from the end
        done, last_row = rows.stop, piece[:, :, -1:]
        if rows.stop > rows.start:
            yield upper.lerp_(lower, places[rows, None].frac().to(maps))


def in_batches(
    run: Callable[[Tensor], Tensor],
    windows: Sequence[Tensor],
    most: int,
    report: Callable[[int, int], None] | None = None,
) -> Iterator[Tensor]:
    """The result of each window, from batches of up to `most`. They are halved until they fit in memory."""
    done = 0
    while batch := list(windows[done : done + most]):
        try:
            results = run(torch.cat(batch))
        except RuntimeError as error:
            if len(batch) == 1 or not is_out_of_memory(error):
                raise
            most = len(batch) // 2
            continue
        done += len(batch)
        if report:
            report(done, len(windows))
        yield from results.split(len(batch[0]))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)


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
