"""From a model and its data to points: which images there are, what is answered already, and what the run knows."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError
from copt_uda.io.images import Pixels

from ..data.dataset import refuse_problems, survey_role
from ..data.labels.points import SUFFIXES
from ..data.listing.sets import Role
from ..data.listing.split import Sample
from ..data.sampling.crops import Box
from ..data.trained_points import points_among
from ..records.checkpoint import read_checkpoint
from ..records.folder import RunFolder
from ..scoring.evaluation import Evaluation
from .cells import Cells, Mask
from .draw import Point, draw_points

TARGET_CELLS, SOURCE_CELLS = 128, 24
"""How many are looked at. The target gets one for every two points, if that is more."""


class Asker:
    def __init__(self, evaluation: Evaluation):
        self.evaluation, self.model = evaluation, evaluation.segmenter.model
        target = evaluation.surveyed("target")
        if target is None:
            raise UserError("The data has no target to ask about. Add `target: {images: FOLDER}` to its file.")
        self.target, self.cells = target, Cells(self.model, target, evaluation.range, self._answered)
        self.trained = np.array(sorted(self.model.trained_points), np.int64)
        self.labelled = self._labelled_samples()
        self._known = lru_cache(maxsize=1)(self._known_pixels)
        self.cells.source_features, self.text_readout = self._source_features(), self._text_readout()

    def points(self, count: int, seed: int) -> list[Point]:
        """Each round of answers changes the draw, so that one seed does not lead back to the same places."""
        answers = sum(len(one.points.x) for samples in self.labelled.values() for one in samples if one.points)
        rng = np.random.default_rng([seed, answers, len(self.trained)])
        cells, chance = self.cells.sample(max(TARGET_CELLS, count // 2), rng, "Looking at the target")
        return draw_points(cells, chance, count, self.text_readout, rng)

    def _labelled_samples(self) -> dict[str, list[Sample]]:
        """By image file: the target's labels, and the points of `val`."""
        labelled: dict[str, list[Sample]] = {}
        catalogue = self.evaluation.catalogue
        val_labels = [one.labels or "" for one in catalogue.file.val] if catalogue.file else []
        roles: list[Role] = ["labelled", "val"]
        for role in roles if any(name.lower().endswith(SUFFIXES) for name in val_labels) else roles[:1]:
            split = catalogue.split(role)
            if split and split.problems:
                raise UserError("\n  ".join(["The data cannot be used:", *split.problems[:10]]))
            for sample in [*split.samples, *split.undecided] if split else []:
                if sample.points or role == "labelled":
                    labelled.setdefault(os.path.realpath(sample.image), []).append(sample)
        return labelled

    def _known_pixels(self, index: int) -> tuple[np.ndarray, list[Pixels]]:
        """An image's answered points, as 2×N rows and columns, and its other labels."""
        sample, (width, height) = self.target.split.samples[index], self.target.sizes[index].tolist()
        labelled = self.labelled.get(os.path.realpath(sample.image), [])
        places = [points_among(self.trained, self.target.image_digests[sample.name], (width, height))]
        places += [np.stack([one.points.y, one.points.x]) for one in labelled if one.points]
        return np.hstack(places), [one.read_labels().indices for one in labelled if not one.points]

    def _answered(self, index: int, box: Box) -> Mask | None:
        places, labels = self._known(index)
        corner, end = (np.array([[getattr(side, key)] for side in box]) for key in ("start", "stop"))
        inside = places[:, ((corner <= places) & (places < end)).all(0)] - corner
        if not (inside.size or labels):
            return None
        answered = np.zeros([side.stop - side.start for side in box], np.bool_)
        answered[tuple(inside)] = True
        for indices in labels:
            answered |= indices[box] != IGNORE
        return answered

    def _source_features(self) -> Tensor | None:
        """None if there is no source to read, as for someone who was given only the model and its data file."""
        try:
            source = survey_role(self.evaluation.catalogue, "source")
            if source is None:
                return None
            refuse_problems([source])
            cells = Cells(self.model, source, self.evaluation.config.data.source_range, lambda *_: None)
            seen, _ = cells.sample(SOURCE_CELLS, np.random.default_rng(0), "Looking at the source")
        except UserError:
            return None
        return torch.cat([cell.features[::3] for cell in seen]) if seen else None

    def _text_readout(self) -> Tensor | None:
        run = RunFolder(Path(self.evaluation.location).parent)
        if self.evaluation.location not in run.models or not run.checkpoint.exists():
            return None
        readout: Tensor | None = read_checkpoint(run.checkpoint).get("text_teacher", {}).get("readout")
        return readout if readout is not None and readout.any() else None
