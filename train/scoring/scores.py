"""IoU, Dice, precision and recall, from one confusion matrix over a whole split."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from copt_uda.classes import IGNORE, ClassSet
from copt_uda.errors import UserError, listing
from copt_uda.inference.preprocessing import Preprocessing
from copt_uda.inference.segmenter import Segmenter
from copt_uda.io.depth import ModelRanges
from copt_uda.io.images import Picture, Pixels, Range, read_picture
from copt_uda.io.large import by_strips, strips
from copt_uda.progress import track

from ..data.listing.data_sets import data_set
from ..data.listing.split import Sample
from ..data.sampling.prefetch import prefetch
from ..data.sampling.survey import Survey
from ..data.trained_points import refuse_trained_points
from ..method.processes import Processes
from ..records.fingerprints import describe
from .intervals import Answered, estimates

MEASURES = {"iou": "IoU", "dice": "Dice", "precision": "precision", "recall": "recall"}


def confusion_matrix(labels: Pixels, predicted: Pixels, classes: int) -> NDArray[np.int64]:
    """K×(K+1): true classes by predicted ones. The last column is for predictions that are none of the K."""
    total = np.zeros(classes * (classes + 1), np.int64)
    for rows in strips(labels.shape):
        counted = labels[rows] != IGNORE
        pairs = labels[rows][counted].astype(np.int32) * (classes + 1) + np.minimum(predicted[rows][counted], classes)
        total += np.bincount(pairs, minlength=len(total))
    return total.reshape(classes, classes + 1)


def class_scores(confusion: NDArray[Any], classes: ClassSet) -> dict[str, dict[str, float | None]]:
    """Each of MEASURES by class name, in percent. One that would be 0/0 is None."""
    hits, actual, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)[:-1]
    wholes = actual + predicted - hits, (actual + predicted) / 2, predicted, actual
    return {
        key: {name: float(100 * h / w) if w else None for name, h, w in zip(classes.names, hits, whole, strict=True)}
        for key, whole in zip(MEASURES, wholes, strict=True)
    }


def mean_iou(iou: dict[str, float | None], without: tuple[str, ...] = ()) -> float | None:
    values = [value for name, value in iou.items() if value is not None and name not in without]
    return sum(values) / len(values) if values else None


@dataclass
class Scores:
    survey: Survey
    by_condition: dict[str, NDArray[np.int64]]
    by_image: dict[str, dict[str, dict[str, float | None]]]
    """Of this process's share of the images."""
    answered: Answered | None = None
    """If the labels are points."""

    @property
    def confusion(self) -> NDArray[Any]:
        if self.answered:
            return self.answered.totals(len(self.survey.split.classes))
        return np.stack(list(self.by_condition.values())).sum(0)

    def summary(self, source: str | None) -> dict[str, Any]:
        """What `metrics.json` and `copt-eval --json` hold. `source` is what the model was trained on."""
        split = self.survey.split
        scores = class_scores(self.confusion, split.classes)
        iou = scores["iou"]
        summary: dict[str, Any] = {"miou": mean_iou(iou)}
        summary |= {key: mean_iou(iou, without) for key, without in data_set(source).means.items()} if source else {}
        if conditions := {name: matrix for name, matrix in self.by_condition.items() if name}:
            summary["conditions"] = {
                name: mean_iou(class_scores(m, split.classes)["iou"]) for name, m in conditions.items()
            }
        scores |= estimates(self.answered, split.classes) if self.answered else {}
        return summary | scores | {"val": describe(self.survey)}


def read_as_predicted(sample: Sample, rule: Preprocessing, value_range: Range | None) -> Picture:
    """As `copt-predict` reads the image, or with the range, bands and pixel size that are stated for its set."""
    ranges = rule.ranges
    if given := sample.image_set.range or value_range:
        ranges = ModelRanges(ranges.known if given in ranges.known else (given,), stated=True)
    picture = read_picture(Path(sample.image), ranges, sample.image_set.bands or rule.bands)
    if (stated := sample.image_set.pixel_size) and not picture.pixel_size:
        picture = picture._replace(pixel_size=(stated, stated))
    rule.check(picture.pixel_size, sample.image)
    return picture


def evaluate(segmenter: Segmenter, survey: Survey, value_range: Range | None, processes: Processes) -> Scores:
    """Score at the labels' own size. Each process takes its share of the images, and all get the totals."""
    refuse_trained_points(segmenter.model.trained_points, survey)
    split, by_image = survey.split, {}
    count, to_split = len(split.classes), _indices_in(split.classes, segmenter.model.classes)
    conditions = sorted({sample.condition for sample in split.samples})
    matrices = np.zeros((len(conditions), count, count + 1), np.int64)
    samples = split.samples[processes.rank :: processes.count]

    ends = np.cumsum([len(sample.points.x) if sample.points else 0 for sample in split.samples])
    end_of, at_points = dict(zip(survey.image_digests, ends, strict=True)), np.zeros((3, ends[-1]))

    def read(sample: Sample) -> tuple[Sample, Picture, Pixels]:
        return sample, read_as_predicted(sample, segmenter.model.preprocessing, value_range), split.read_label(sample)

    problem = None
    try:
        for sample, picture, labels in track(
            prefetch(read, samples, 1), "Validating", len(samples), quiet=not processes.is_main
        ):
            indices, _ = segmenter.label(picture.pixels, labels.shape[1::-1], pixel_size=picture.pixel_size)
            predicted = by_strips(to_split.__getitem__, indices)
            confusion: NDArray[Any] = confusion_matrix(labels, predicted, count)
            matrices[conditions.index(sample.condition)] += confusion
            if points := sample.points:
                own = at_points[:, end_of[sample.name] - len(points.x) : end_of[sample.name]]
                own[:2] = labels[points.y, points.x], np.minimum(predicted[points.y, points.x], count)
                own[2] = 1 if points.weights is None else points.weights
                confusion = Answered.of(own).totals(count)
            by_image[sample.name] = class_scores(confusion, split.classes)
    except UserError as error:
        problem = str(error)
    if problem := processes.first_of(problem):
        raise UserError(problem)
    totals = processes.sum(torch.from_numpy(matrices)).numpy()
    answered = Answered.of(processes.sum(torch.from_numpy(at_points)).numpy()) if ends[-1] else None
    return Scores(survey, dict(zip(conditions, totals, strict=True)), by_image, answered)


def _indices_in(wanted: ClassSet, known: ClassSet) -> Pixels:
    """For each of a model's `known` classes, its index in the data's `wanted` ones."""
    if missing := [name for name in wanted.names if known.indices([name]) == [None]]:
        raise UserError(
            f"The data has classes that the model has not: {listing(missing)}. "
            f"Name data with the model's classes ({listing(known.names)}) through --preset or --data."
        )
    return np.array([IGNORE if index is None else index for index in wanted.indices(known.names)], np.uint8)
