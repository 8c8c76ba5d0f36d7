"""Gathering what the verdict needs: the models' predictions on a few training images."""

from collections.abc import Sequence

import numpy as np
import torch

from copt_uda.inference.model_file import Model
from copt_uda.inference.preprocessing import fitted_size, resize_image
from copt_uda.io.images import Pixels
from copt_uda.progress import track

from ..data.sampling.batch import USED
from ..data.sampling.decoded import DecodedImage, resize_nearest
from ..data.sampling.loader import Loader
from ..data.sampling.survey import Survey
from ..records.verdict import Evidence, Example
from .scores import class_scores, confusion_matrix

SURE = 0.9
"""The probability from which a model is sure of a pixel."""
MOST_CROPS = 6
"""Of an image with a side longer than this many crops, only a part is looked at."""
EXAMPLE_SIZE = (640, 640)


def gather(models: Sequence[Model], loader: Loader) -> tuple[list[Evidence], list[Example]]:
    """`models` are the one before adaptation and the one after, or a run's only one."""
    data, count = loader.data, loader.plan.check_images
    names, side = data.classes.names, MOST_CROPS * loader.plan.data.crop
    chosen = [(found, *choice) for found in loader.labelled for choice in _covering(found, count // 2)]
    confusions = np.zeros((len(models), len(names), len(names) + 1), np.int64)
    for found, index, row in track(chosen, "Checking on labelled images", len(chosen)):
        image, labels = _view(loader.decoded(found, index), side, row)
        for confusion, model in zip(confusions, models, strict=True):
            confusion += confusion_matrix(labels, _predict(model, image)[0], len(names))

    target, examples = data.target, []
    pixels = np.zeros((5, len(names)), np.int64)  # before, after, sure before, and of those: the same, and taken
    looked_at = [(target, index) for index in _spread(len(target.split.samples), count)] if target else []
    for found, index in track(looked_at, "Checking on target images", len(looked_at)):
        image, uses = _view(loader.decoded(found, index), side, None)
        results = [_predict(model, image) for model in models]
        (before, sure), after, used = results[0], results[-1][0], uses == USED
        sure, same = used & sure, before == after
        counted = before[used], after[used], before[sure], before[sure & same], after[sure & ~same]
        for total, values in zip(pixels, counted, strict=True):
            total += np.bincount(values, minlength=len(names))
        size = fitted_size((image.shape[1], image.shape[0]), EXAMPLE_SIZE)
        masks = [resize_nearest(rows, size) for rows, _ in results]
        changed = float((used & (before != after)).sum() / max(used.sum(), 1))
        examples.append(Example(found.split.samples[index].name, resize_image(image, size), masks, changed))

    iou = [class_scores(confusion, data.classes)["iou"] for confusion in confusions]
    shares = (pixels / max(pixels[0].sum(), 1)).T.tolist()
    labelled = (loader.class_pixels / loader.class_pixels.sum()).tolist()
    evidence = [
        Evidence(
            name,
            iou=(iou[0][name] or 0, iou[-1][name] or 0) if usual else None,
            share=(a, b),
            sure=sure,
            agreement=same / sure if sure else None,
            labelled=usual,
            pixels=int(row.sum()),
            taken=taken,
        )
        for name, usual, row, (a, b, sure, same, taken) in zip(names, labelled, confusions[0], shares, strict=True)
    ]
    return evidence, examples


def _spread(images: int, count: int) -> list[int]:
    return sorted(set(np.linspace(0, images - 1, count).round().astype(int).tolist()))


def _covering(found: Survey, count: int) -> list[tuple[int, int | None]]:
    """Images from all over the set, and for each class that those hold little of, the image with most of it."""
    counts, spread = found.counts, _spread(len(found.counts), max(count, 1))
    chosen: dict[int, int | None] = dict.fromkeys(spread)
    for row in np.argsort(counts.sum(0)).tolist():
        if counts[:, row].any() and counts[list(chosen), row].sum() <= counts[:, row].max():
            best = int(counts[:, row].argmax())
            chosen[best] = row if chosen.get(best) is None else chosen[best]
    return list(chosen.items())


def _view(copy: DecodedImage, side: int, wanted: int | None) -> tuple[Pixels, Pixels]:
    """An image and its values at the working size. Of a large one, the middle or the part round the `wanted` class."""
    image, values = resize_image(copy.image, copy.size), resize_nearest(copy.values, copy.size)
    found = np.flatnonzero(values == wanted) if wanted is not None else np.zeros(0, int)
    middle = divmod(int(found[len(found) // 2]), copy.size[0]) if len(found) else (copy.size[1] // 2, copy.size[0] // 2)
    top, left = (max(min(at - side // 2, length - side), 0) for at, length in zip(middle, values.shape, strict=True))
    return image[top : top + side, left : left + side], values[top : top + side, left : left + side]


@torch.no_grad()
def _predict(model: Model, image: Pixels) -> tuple[Pixels, np.ndarray]:
    """Each pixel's class, and whether the model is sure of it."""
    images = torch.tensor(image, device=model.network.mean.device).permute(2, 0, 1)[None]
    bands = [band[0].softmax(0).max(0) for band in model.logit_bands(images)]
    top, rows = (torch.cat(parts).cpu() for parts in zip(*bands, strict=True))
    return rows.byte().numpy(), (top >= SURE).numpy()
