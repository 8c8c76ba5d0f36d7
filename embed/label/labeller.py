"""Labelling one image: by the text alone, or by a trained model with the text for the classes that it lacks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from copt_uda.classes import IGNORE, ClassSet
from copt_uda.errors import UserError, listing
from copt_uda.inference.masks import Labels
from copt_uda.inference.model_file import Model
from copt_uda.inference.segmenter import Segmenter, best_labels, enough_memory
from copt_uda.io.images import Picture, Pixels
from copt_uda.io.raster import PixelSize
from copt_uda.text.dense.scorer import TextScorer, working_size

MAX_WORKING_PIXELS = 4096**2


@dataclass
class _SomeClasses(Model):
    kept: Sequence[int] = ()

    def logit_bands(self, images: Tensor) -> Iterator[Tensor]:
        return (band[:, list(self.kept)] for band in super().logit_bands(images))


class LearntClasses:
    """A trained model that chooses only among the classes that its training labels held."""

    def __init__(self, model: Model, unseen: Sequence[str], classes: ClassSet):
        indices = model.classes.indices([*model.unseen, *unseen])
        if strangers := [name for name in unseen if model.classes.indices([name]) == classes.indices([name]) == [None]]:
            raise UserError(f"--unseen names {listing(strangers)}; the classes are {listing(classes.names, 30)}.")
        kept = [index for index in range(len(model.classes)) if index not in indices]
        if not kept:
            raise UserError("--unseen leaves the model no class. Leave out --model to label by the text alone.")
        names = [model.classes.names[index] for index in kept]
        if lost := [name for name, index in zip(names, classes.indices(names), strict=True) if index is None]:
            raise UserError(
                f"The model has learnt {listing(lost, 30)}, which the masks have no value for. List all of its "
                "classes and the new ones in a data file, and give that to `copt-embed --classes` and to --data."
            )
        self.segmenter = Segmenter(_SomeClasses(**vars(model), kept=kept))
        self.indices = np.array(classes.indices(names), np.uint8)
        self.lacking = [name for index, name in enumerate(classes.names) if index not in self.indices]

    def label(self, pixels: Pixels, confidence: bool, pixel_size: PixelSize | None, text: Labels | None) -> Labels:
        """The model's labels, except where the text's best class is one that the model lacks."""
        indices, levels = self.segmenter.label(pixels, confidence=confidence, pixel_size=pixel_size)
        indices = self.indices[indices]
        if text:
            new = np.isin(text.indices, self.indices, invert=True)
            np.copyto(indices, text.indices, where=new)
            if levels is not None and text.confidence is not None:
                np.copyto(levels, text.confidence, where=new)
        return Labels(indices, levels)


@dataclass
class Labeller:
    """What `predict_files` takes."""

    read: Callable[[Path], Picture]
    text: TextScorer
    size: tuple[int, int] | None
    """What the text fits images to, unless the model is one of tiles."""
    model: LearntClasses | None
    min_confidence: float

    def read_picture(self, image: Path, /) -> Picture:
        picture = self.read(image)
        if self.model:
            self.model.segmenter.model.preprocessing.check(picture.pixel_size, image)
        width, height = working_size(picture.pixels, self._limit(picture.pixels, picture.pixel_size))
        if width * height > MAX_WORKING_PIXELS and (not self.model or self.model.lacking):
            raise UserError(
                f"{image} would be labelled at {width}×{height}, and the limit is {MAX_WORKING_PIXELS:,} pixels. "
                "Give a smaller --size, or cut it into tiles."
            )
        return picture

    def _limit(self, pixels: Pixels, pixel_size: PixelSize | None) -> tuple[int, int] | None:
        if self.model and (rule := self.model.segmenter.model.preprocessing).framing == "tiles":
            return rule.working_size(pixels.shape[1::-1], pixel_size)
        return self.size

    @enough_memory()
    def label(self, pixels: Pixels, /, *, confidence: bool, pixel_size: PixelSize | None) -> Labels:
        confidence = confidence or self.min_confidence > 0
        labels = None
        if not self.model or self.model.lacking:
            probabilities, _ = self.text.score(pixels, self._limit(pixels, pixel_size))
            labels = best_labels(probabilities.log_()[None], pixels.shape[:2], confidence)
        if self.model:
            labels = self.model.label(pixels, confidence, pixel_size, labels)
        assert labels
        if labels.confidence is not None:
            labels.indices[labels.confidence < self.min_confidence] = IGNORE
        return labels
