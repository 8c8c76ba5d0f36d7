"""A few parts of a role's images, at the working size: what the check and the text look at, however large the role."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from copt_uda.inference.preprocessing import resize_image
from copt_uda.io.images import Pixels
from copt_uda.progress import track

from .decoded import resize_nearest
from .loader import Loader
from .survey import Survey

LABELLED_CROPS, TARGET_CROPS = 2, 4
"""A part's sides are at most this many crops long."""


class Part(NamedTuple):
    name: str
    image: Pixels
    values: Pixels
    """Class indices or, without labels, MARGIN, USED or PADDING."""


def labelled_parts(loader: Loader, survey: Survey, count: int, title: str) -> Iterator[Part]:
    """One round each class, the rarest first, in the image with most of it. Random ones make up `count`."""
    chosen: dict[int, int | None] = {}
    for class_index in np.argsort(survey.counts.sum(0)).tolist():
        pixels = survey.counts[:, class_index]
        for image in np.argsort(-pixels)[: len(chosen) + 1].tolist():
            if pixels[image] and image not in chosen:
                chosen[image] = class_index
                break
    others = [(image, None) for image in _shuffled(survey, count) if image not in chosen]
    return _parts(loader, survey, [*chosen.items(), *others][: max(count, len(chosen))], LABELLED_CROPS, title)


def target_parts(loader: Loader, survey: Survey, count: int, title: str) -> Iterator[Part]:
    """Of random images. A smaller `count` gives the first of the same parts."""
    return _parts(loader, survey, [(image, None) for image in _shuffled(survey, count)], TARGET_CROPS, title)


def _shuffled(survey: Survey, count: int) -> list[int]:
    """If there are too few images, they come again, as a large one has other parts."""
    return list(np.resize(np.random.default_rng(0).permutation(len(survey.split.samples)), count).tolist())


def _parts(
    loader: Loader, survey: Survey, chosen: list[tuple[int, int | None]], crops: int, title: str
) -> Iterator[Part]:
    side, rng, taken = crops * loader.plan.data.crop, np.random.default_rng(0), set()
    for index, wanted in track(chosen, title, len(chosen)):
        decoded = loader.decoded(survey, index)
        values = resize_nearest(decoded.values, decoded.size)
        middle = rng.integers(values.shape)
        if wanted is not None and len(places := np.argwhere(values == wanted)):
            middle = places[len(places) // 2]
        top, left = np.minimum(middle - side // 2, np.array(values.shape) - side).clip(0).tolist()
        if (index, top, left) not in taken:
            taken.add((index, top, left))
            box = slice(top, top + side), slice(left, left + side)
            yield Part(survey.split.samples[index].name, resize_image(decoded.image, decoded.size)[box], values[box])
