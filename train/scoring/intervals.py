"""What a weighted sample of points says about whole images: class areas, and 95% intervals for them and for IoU."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from copt_uda.classes import IGNORE, ClassSet

DRAWS = 2000
FEW_POINTS = 5
"""A class that fewer answers name cannot be judged."""
UNSEEN = 0.5
"""Each class counts as if it had this many more hits, and as many more errors, as the sample may have missed them."""


class Answered(NamedTuple):
    truth: NDArray[np.uint8]
    predicted: NDArray[np.uint8]
    """The number of classes stands for none of them."""
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, table: NDArray[np.float64]) -> "Answered":
        """From the three fields as rows. Points that name no class are left out."""
        truth, predicted, weights = table[:, table[0] != IGNORE]
        return cls(truth.astype(np.uint8), predicted.astype(np.uint8), weights)

    def totals(self, classes: int, power: int = 1) -> NDArray[np.float64]:
        """The confusion matrix of the weights to this power."""
        pairs = self.truth.astype(np.intp) * (classes + 1) + self.predicted
        return np.bincount(pairs, self.weights**power, classes * (classes + 1)).reshape(classes, -1).astype(float)


def estimates(sample: Answered, classes: ClassSet) -> dict[str, Any]:
    """A Bayesian bootstrap. Each total of the confusion matrix is drawn from the gamma law of its mean and variance."""
    count, rng = len(classes), np.random.default_rng(0)
    totals, squares = sample.totals(count), sample.totals(count, 2)
    sums = np.zeros((3, count + 1, DRAWS))
    hits, misses, false_finds = sums
    for true, predicted in np.argwhere(totals).tolist():
        scale = squares[true, predicted] / totals[true, predicted]
        drawn = rng.gamma(totals[true, predicted] / scale, scale, DRAWS)
        (hits if true == predicted else misses)[true] += drawn
        false_finds[predicted] += drawn * (true != predicted)

    involved = np.stack([sample.totals(count, power) for power in (0, 1)])
    points, pixels = involved.sum(2) + involved.sum(1)[:, :-1] - involved.diagonal(0, 1, 2)
    usual = np.where(points > 0, pixels / points.clip(1), np.median(sample.weights))
    shapes = UNSEEN * np.array([1, 0.5, 0.5])[:, None, None]
    hits, misses, false_finds = sums[:, :-1] + rng.gamma(shapes, usual[:, None], (3, count, DRAWS))
    iou, area = 100 * hits / (hits + misses + false_finds), 100 * (hits + misses) / (hits + misses).sum(0)

    seen = points > 0
    found = 100 * totals.diagonal() / np.where(seen, pixels, 1)
    shares, answers = 100 * totals.sum(1) / totals.sum(), involved[0].sum(1).astype(int)
    names = list(enumerate(classes.names))
    return {
        "miou_interval": _interval(iou[seen].mean(0), found[seen].mean()),
        "iou_interval": {name: _interval(iou[i], found[i]) if seen[i] else None for i, name in names},
        "area": {name: float(shares[i]) for i, name in names},
        "area_interval": {name: _interval(area[i], shares[i]) for i, name in names},
        "points": {name: int(answers[i]) for i, name in names},
        "too_few_points": [name for i, name in names if answers[i] < FEW_POINTS],
    }


def _interval(draws: NDArray[np.float64], estimate: float) -> list[float]:
    low, high = np.percentile(draws, [2.5, 97.5]).tolist()
    return [min(low, float(estimate)), max(high, float(estimate))]
