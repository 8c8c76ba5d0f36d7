"""A few parts of a role's images, at the working size: what the check and the text look at, however large the role."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from copt_uda.io.images import Pixels
from copt_uda.io.large import release
from copt_uda.progress import track

from .crops import Box, cropped_values, resized_crop
from .loader import Loader
from .rare_classes import ground_shares
from .survey import Survey

LABELLED_CROPS, TARGET_CROPS = (2, 2), (2, 4)
"""A part's greatest height and width, in crops. With one height, the text sees both kinds of tiles at one scale."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Part(NamedTuple):
    name: str
    image: Pixels
    values: Pixels
    """Class indices or, without labels, MARGIN, USED or PADDING."""


def labelled_parts(loader: Loader, survey: Survey, count: int, title: str) -> Iterator[Part]:
    """One round each class, the rarest first, in the image with most of it. Random ones make up `count`."""
    chosen: list[tuple[int, int | None]] = []
    taken: set[int] = set()
    for class_index in np.argsort(survey.counts.sum(0)).tolist():
        pixels = survey.counts[:, class_index]
        for image in np.argsort(-pixels)[: len(chosen) + 1].tolist():
            if pixels[image] and image not in taken:
                chosen.append((image, class_index))
                if loader.plan.data.framing == "scene":  # a mosaic has a part for every class
                    taken.add(image)
                break
    others = [(image, None) for image in _shuffled(loader, survey, count) if image not in taken]
    return _parts(loader, survey, [*chosen, *others][: max(count, len(chosen))], LABELLED_CROPS, title)


def target_parts(loader: Loader, survey: Survey, count: int, title: str) -> Iterator[Part]:
    """Of random images. A smaller `count` gives the first of the same parts."""
    return _parts(loader, survey, [(image, None) for image in _shuffled(loader, survey, count)], TARGET_CROPS, title)


def _shuffled(loader: Loader, survey: Survey, count: int) -> list[int]:
    """Images may come again, as a large one has other parts. Tiles come as often as their area asks."""
    order = np.random.default_rng(0).permutation(len(survey.split.samples))
    if (shares := ground_shares(survey, loader.plan)) is None:
        return list(np.resize(order, count).tolist())
    evenly_spread = (np.arange(1, count + 1) * _GOLDEN_RATIO) % 1
    return list(order[np.searchsorted(shares[order].cumsum(), evenly_spread)].tolist())


def _parts(
    loader: Loader, survey: Survey, chosen: list[tuple[int, int | None]], crops: tuple[int, int], title: str
) -> Iterator[Part]:
    most, rng, taken = np.array(crops) * loader.plan.data.crop, np.random.default_rng(0), set()
    for index, wanted in track(chosen, title, len(chosen)):
        decoded = loader.decoded(survey, index)
        sides = np.array(decoded.size[::-1])
        middle = np.array(decoded.random_pixel(wanted, rng) or (0, 0)) * sides // decoded.values.shape
        corner = np.minimum(middle - most // 2, sides - most).clip(0)
        (top, left), (bottom, right) = corner.tolist(), np.minimum(corner + most, sides).tolist()
        if (index, top, left) not in taken:
            taken.add((index, top, left))
            box = Box(slice(top, bottom), slice(left, right))
            image = resized_crop(decoded.image, decoded.size, box).copy()
            values = cropped_values(decoded, decoded.size, box)
            release()
            yield Part(survey.split.samples[index].name, image, values)
