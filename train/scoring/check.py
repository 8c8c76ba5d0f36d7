"""Gathering what the verdict needs: the models' predictions on a few training images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from copt_uda.inference.model_file import Model
from copt_uda.inference.preprocessing import fitted_size, resize_image
from copt_uda.inference.segmenter import Segmenter
from copt_uda.io.images import Pixels

from ..data.sampling.batch import USED
from ..data.sampling.decoded import resize_nearest
from ..data.sampling.loader import Loader
from ..data.sampling.parts import labelled_parts, target_parts
from ..records.verdict import Evidence, Example
from .scores import class_scores, confusion_matrix

EXAMPLE_SIZE = (640, 640)


def gather(models: Sequence[Model], loader: Loader, text_masks: list[Pixels]) -> tuple[list[Evidence], list[Example]]:
    """`models` are the one before adaptation and the one after, or a run's only one."""

    def at_working_size(**changes: float) -> list[Segmenter]:
        rule = models[0].preprocessing.model_copy(update={"framing": "scene", "size": None, **changes})
        return [Segmenter(replace(model, preprocessing=rule)) for model in models]

    # Nobody sees these masks' seams, and any overlap would take nine windows for a part that four cover.
    confusions = _on_labelled_images(at_working_size(overlap=0), loader)
    shares, examples = _on_target_images(at_working_size(), loader, text_masks)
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
    for survey in loader.data.taught:
        for _, image, labels in labelled_parts(loader, survey, plan.check_images // 2, "Checking on labelled images"):
            for confusion, segmenter in zip(confusions, segmenters, strict=True):
                confusion += confusion_matrix(labels, segmenter.label(image)[0], classes)
    return confusions


def _on_target_images(
    segmenters: list[Segmenter], loader: Loader, text_masks: list[Pixels]
) -> tuple[NDArray[np.float64], list[Example]]:
    """The share of the pixels that each model gives to each class, and the pictures."""
    plan, target = loader.plan, loader.data.target
    examples: list[Example] = []
    pixels = np.zeros((len(segmenters), len(loader.data.classes)))
    if target is None:
        return pixels, []
    for name, image, uses in target_parts(loader, target, plan.check_images, "Checking on target images"):
        masks, used = [segmenter.label(image)[0] for segmenter in segmenters], uses == USED
        for total, mask in zip(pixels, masks, strict=True):
            total += np.bincount(mask[used], minlength=len(total))
        changed = float((used & (masks[0] != masks[-1])).sum() / max(int(used.sum()), 1))
        size = fitted_size((image.shape[1], image.shape[0]), EXAMPLE_SIZE)
        shown = dict(zip(["before", "after"] if len(masks) > 1 else ["prediction"], masks, strict=True))
        if len(examples) < len(text_masks):
            shown = {"the text": text_masks[len(examples)], **shown}
        shown = {title: resize_nearest(mask, size) for title, mask in shown.items()}
        examples.append(Example(name, resize_image(image, size), shown, changed))
    return pixels / max(pixels[0].sum(), 1), examples
