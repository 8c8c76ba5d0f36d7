"""Gathering what the verdict needs: the models' predictions on a few training images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from copt_uda.inference.model_file import Model
from copt_uda.inference.preprocessing import fitted_size, resize_image
from copt_uda.inference.segmenter import Segmenter
from copt_uda.io.images import Pixels
from copt_uda.progress import track

from ..data.sampling.batch import USED
from ..data.sampling.decoded import DecodedImage, resize_nearest
from ..data.sampling.loader import Loader
from ..data.sampling.survey import Survey
from ..records.verdict import Evidence, Example
from .scores import class_scores, confusion_matrix

LABELLED_CROPS, TARGET_CROPS = 2, 6
"""The check looks at a part of each image whose sides are at most this many crops long."""
EXAMPLE_SIZE = (640, 640)


def gather(models: Sequence[Model], loader: Loader) -> tuple[list[Evidence], list[Example]]:
    """`models` are the one before adaptation and the one after, or a run's only one."""
    at_working_size = models[0].preprocessing.model_copy(update={"size": None})
    segmenters = [Segmenter(replace(model, preprocessing=at_working_size)) for model in models]
    confusions = _on_labelled_images(segmenters, loader)
    shares, examples = _on_target_images(segmenters, loader)
    before, after = (class_scores(confusions[which], loader.data.classes)["iou"] for which in (0, -1))
    evidence = []
    for index, name in enumerate(loader.data.classes.names):
        labelled = float(loader.class_pixels[index] / loader.class_pixels.sum())
        iou = (before[name] or 0, after[name] or 0) if labelled else None
        share = float(shares[0, index]), float(shares[-1, index])
        evidence.append(Evidence(name, iou, share, labelled, int(confusions[0, index].sum())))
    return evidence, examples


def _on_labelled_images(segmenters: list[Segmenter], loader: Loader) -> NDArray[np.int64]:
    """Each model's confusion matrix."""
    plan, classes = loader.plan, len(loader.data.classes)
    confusions = np.zeros((len(segmenters), classes, classes + 1), np.int64)
    for survey in loader.labelled:
        chosen = _covering(survey, plan.check_images // 2)
        for index, wanted in track(chosen.items(), "Checking on labelled images", len(chosen)):
            image, labels = _part(loader.decoded(survey, index), LABELLED_CROPS * plan.data.crop, wanted)
            for confusion, segmenter in zip(confusions, segmenters, strict=True):
                confusion += confusion_matrix(labels, segmenter.label(image)[0], classes)
    return confusions


def _on_target_images(segmenters: list[Segmenter], loader: Loader) -> tuple[NDArray[np.float64], list[Example]]:
    """The share of the pixels that each model gives to each class, and the pictures."""
    plan, target, examples = loader.plan, loader.data.target, []
    pixels = np.zeros((len(segmenters), len(loader.data.classes)))
    if target is None:
        return pixels, []
    chosen = _spread(len(target.split.samples), plan.check_images)
    for index in track(chosen, "Checking on target images", len(chosen)):
        image, uses = _part(loader.decoded(target, index), TARGET_CROPS * plan.data.crop, None)
        masks, used = [segmenter.label(image)[0] for segmenter in segmenters], uses == USED
        for total, mask in zip(pixels, masks, strict=True):
            total += np.bincount(mask[used], minlength=len(total))
        changed = float((used & (masks[0] != masks[-1])).sum() / max(used.sum(), 1))
        size = fitted_size((image.shape[1], image.shape[0]), EXAMPLE_SIZE)
        masks = [resize_nearest(mask, size) for mask in masks]
        examples.append(Example(target.split.samples[index].name, resize_image(image, size), masks, changed))
    return pixels / max(pixels[0].sum(), 1), examples


def _spread(images: int, count: int) -> list[int]:
    return sorted(set(np.linspace(0, images - 1, count).round().astype(int).tolist()))


def _covering(survey: Survey, count: int) -> dict[int, int | None]:
    """Images from all over the set. Each class, the rarest first, also gets the image with most of it that is free."""
    counts, chosen = survey.counts, dict[int, int | None]()
    for class_index in np.argsort(counts.sum(0)).tolist():
        best_first = np.argsort(-counts[:, class_index])[: len(chosen) + 1].tolist()
        if free := [image for image in best_first if image not in chosen and counts[image, class_index]]:
            chosen[free[0]] = class_index
    return dict.fromkeys(_spread(len(counts), max(count - len(chosen), 0))) | chosen


def _part(decoded: DecodedImage, side: int, wanted: int | None) -> tuple[Pixels, Pixels]:
    """An image and its values at the working size. Of a large one, the middle or the part round the `wanted` class."""
    image, values = resize_image(decoded.image, decoded.size), resize_nearest(decoded.values, decoded.size)
    middle = np.array(values.shape) // 2
    if wanted is not None and len(places := np.argwhere(values == wanted)):
        middle = places[len(places) // 2]
    top, left = np.minimum(middle - side // 2, np.array(values.shape) - side).clip(0)
    return image[top : top + side, left : left + side], values[top : top + side, left : left + side]
