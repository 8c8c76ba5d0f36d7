"""Labelling one image: by the text alone, or by a trained model with the text for the classes that it lacks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from copt_uda.classes import IGNORE, ClassSet
from copt_uda.errors import UserError, listing
from copt_uda.inference.masks import Labels
from copt_uda.inference.model_file import Model
from copt_uda.inference.preprocessing import fitted_size
from copt_uda.inference.segmenter import Segmenter, best_labels
from copt_uda.io.images import Picture, Pixels
from copt_uda.precision import true_float32

from .features import ClipPatches, DinoPatches, Features
from .scores import probabilities

MAX_WORKING_PIXELS = 4096**2
MIN_SIDE = 224
"""One CLIP window. A shorter side is stretched to it."""


@dataclass
class TextLabeller:
    clip: ClipPatches
    dino: DinoPatches
    embeddings: Tensor
    size: tuple[int, int] | None

    def working_size(self, pixels: Pixels) -> tuple[int, int]:
        width, height = fitted_size(pixels.shape[1::-1], self.size)
        return max(width, MIN_SIDE), max(height, MIN_SIDE)

    def label(self, pixels: Pixels, confidence: bool) -> Labels:
        size = self.working_size(pixels)
        with true_float32():
            shares = probabilities(pixels, Features(self.clip(pixels, size), self.dino(pixels, size)), self.embeddings)
        return best_labels(shares.log_()[None], pixels.shape[:2], confidence)


@dataclass
class _SomeClasses(Model):
    kept: Sequence[int] = ()

    def logit_bands(self, images: Tensor) -> Iterator[Tensor]:
        return (band[:, list(self.kept)] for band in super().logit_bands(images))


class LearntClasses:
    """A trained model that chooses only among the classes that its training labels held."""

    def __init__(self, model: Model, unseen: Sequence[str], classes: ClassSet):
        rows = model.classes.indices([*model.unseen, *unseen])
        if strangers := [name for name in unseen if model.classes.indices([name]) == classes.indices([name]) == [None]]:
            raise UserError(f"--unseen names {listing(strangers)}; the classes are {listing(classes.names, 30)}.")
        kept = [row for row in range(len(model.classes)) if row not in rows]
        if not kept:
            raise UserError("--unseen leaves the model no class. Leave out --model to label by the text alone.")
        names = [model.classes.names[row] for row in kept]
        if lost := [name for name, row in zip(names, classes.indices(names), strict=True) if row is None]:
            raise UserError(
                f"The model has learnt {listing(lost, 30)}, which the masks have no value for. List all of its "
                "classes and the new ones in a data file, and give that to `copt-embed --classes` and to --data."
            )
        self.segmenter = Segmenter(_SomeClasses(**vars(model), kept=kept))
        self.rows = np.array(classes.indices(names), np.uint8)
        self.lacking = [name for row, name in enumerate(classes.names) if row not in self.rows]

    def label(self, pixels: Pixels, confidence: bool, text: Labels | None) -> Labels:
        """The model's labels, except where the text's best class is one that the model lacks."""
        rows, levels = self.segmenter.label(pixels, confidence=confidence)
        rows = self.rows[rows]
        if text:
            new = np.isin(text.rows, self.rows, invert=True)
            np.copyto(rows, text.rows, where=new)
            if levels is not None and text.confidence is not None:
                np.copyto(levels, text.confidence, where=new)
        return Labels(rows, levels)


@dataclass
class Labeller:
    """What `predict_files` takes."""

    read: Callable[[Path], Picture]
    text: TextLabeller
    model: LearntClasses | None
    min_confidence: float

    def read_picture(self, image: Path, /) -> Picture:
        picture = self.read(image)
        width, height = self.text.working_size(picture.pixels)
        if width * height > MAX_WORKING_PIXELS:
            raise UserError(
                f"{image} would be labelled at {width}×{height}, and the limit is {MAX_WORKING_PIXELS:,} pixels. "
                "Give a smaller --size, or cut it into tiles."
            )
        return picture

    @torch.no_grad()
    def label(self, pixels: Pixels, /, *, confidence: bool) -> Labels:
        confidence = confidence or self.min_confidence > 0
        if self.model:
            text = self.text.label(pixels, confidence) if self.model.lacking else None
            labels = self.model.label(pixels, confidence, text)
        else:
            labels = self.text.label(pixels, confidence)
        if labels.confidence is not None:
            labels.rows[labels.confidence < self.min_confidence] = IGNORE
        return labels
