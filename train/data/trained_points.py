"""A model remembers the points that it was trained on, as they cannot score it."""

from collections.abc import Iterable, Set

import numpy as np
from numpy.typing import NDArray

from copt_uda.errors import UserError

from .sampling.survey import Survey


def point_keys(image_digest: int, x: NDArray[np.int64], y: NDArray[np.int64]) -> list[int]:
    """They go by the image's bytes, so they hold wherever it lies and whatever its name."""
    return list((image_digest ^ (y << 24 | x)).tolist())


def points_among(keys: NDArray[np.int64], image_digest: int, size: tuple[int, int]) -> NDArray[np.int64]:
    """The rows and columns, 2×N, of the keys that are of this image."""
    y, x = np.divmod(keys ^ image_digest, 1 << 24)
    return np.stack([y, x])[:, (x < size[0]) & (y < size[1])]


def keys_in(surveys: Iterable[Survey]) -> set[int]:
    keys: set[int] = set()
    for survey in surveys:
        for sample in survey.split.samples:
            if points := sample.points:
                keys.update(point_keys(survey.image_digests[sample.name], points.x, points.y))
    return keys


def refuse_trained_points(trained: Set[int], val: Survey) -> None:
    used = []
    for sample in val.split.samples:
        if points := sample.points:
            keys = point_keys(val.image_digests[sample.name], points.x, points.y)
            used += [(points.path, int(line)) for key, line in zip(keys, points.lines, strict=True) if key in trained]
    if used:
        raise UserError(
            f"The model is trained on {len(used):,} of the validation points, the first in {min(used)[0]}, line "
            f"{min(used)[1]}, so they would give it too high a score. Draw new ones for `val` with copt-ask."
        )
