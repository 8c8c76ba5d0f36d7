"""Batches. Each is a function of the seed, the process and the step alone.

So there is no sampler state to save, and neither resuming nor the number of workers changes a run.
"""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor

from copt_uda.io.images import Pixels
from copt_uda.io.large import release
from copt_uda.models.network import Network

from ...config.plan import Plan
from ..dataset import Data
from ..labels.masks import histogram
from .batch import Batch, Images, draw, map_tensors
from .crops import Cropper
from .decoded import DecodedImage, ImageCache
from .prefetch import prefetch
from .rare_classes import RareClassSampler, ground_shares
from .survey import Survey

SOURCE_STREAM, TARGET_STREAM, DRAWS_STREAM, DROPOUT_STREAM = range(4)


def random_stream(seed: int, rank: int, step: int, stream: int) -> np.random.Generator:
    """Separate streams give every method the same source crops, whatever else it draws."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(rank, step, stream)))


def seed_dropout(seed: int, rank: int, step: int) -> None:
    torch.manual_seed(int(random_stream(seed, rank, step, DROPOUT_STREAM).integers(2**63)))


class Loader:
    def __init__(self, plan: Plan, data: Data, network: Network, rank: int = 0):
        self.plan, self.data, self.network, self.rank = plan, data, network, rank
        self.sampler, *others = (RareClassSampler(survey, plan, rank) for survey in data.taught)
        self.target_sampler = others[0] if others else None
        self.class_pixels = np.sum([survey.counts.sum(0) for survey in data.taught], axis=0)
        self.target_chances = ground_shares(data.target, plan) if data.target else None
        self.cache = ImageCache(plan.data.margins, plan.data.centred_labels)
        self.cropper = Cropper(plan, network.encoder.mean)
        self.device = network.mean.device

    def batches(self, first_step: int, workers: int) -> Generator[Batch, None, None]:
        """The rest of the run's batches, on the device."""
        for batch in prefetch(self.batch, range(first_step, self.plan.steps), workers):
            yield map_tensors(lambda tensor: tensor.to(self.device, non_blocking=True), batch)

    def batch(self, step: int) -> Batch:
        plan, target = self.plan, self.data.target
        source_rng, target_rng, draws_rng = (
            random_stream(plan.seed, self.rank, step, stream) for stream in (SOURCE_STREAM, TARGET_STREAM, DRAWS_STREAM)
        )
        sources, targets = [], []
        for slot in range(step * plan.batch_size, (step + 1) * plan.batch_size):
            sources.append(self._labelled_crop(slot, source_rng))
            if target and plan.adapts_at(step):
                index = int(target_rng.choice(len(target.split.samples), p=self.target_chances))
                targets.append(self.cropper.target(self.decoded(target, index), target_rng))
        values = np.flatnonzero(sum(histogram(labels) for _, labels in sources))
        images = Images(*self._stack(sources), *self._stack(targets))
        release()
        batch = Batch(images, draw(draws_rng, plan, self.network, values))
        if self.device.type != "cuda":
            return batch
        with torch.cuda.device(self.device):  # a new thread starts on GPU 0
            return map_tensors(Tensor.pin_memory, batch)

    def decoded(self, survey: Survey, index: int) -> DecodedImage:
        data = self.plan.data
        role, value_range = (
            ("source", data.source_range) if survey is self.data.source else ("target", data.target_range)
        )
        width, height = survey.sizes[index].tolist()
        size = self.data.typical.scaling(data, role).working_size((width, height), survey.pixel_size(index))
        return self.cache.of(survey.split, survey.split.samples[index], size, value_range, survey.is_sparse(index))

    def _labelled_crop(self, slot: int, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """Labelled target images get a steady share of the crops, however few they are."""
        share = self.plan.data.labelled_share if self.target_sampler else 0
        sampler, turn = self.sampler, slot - int(slot * share)
        if self.target_sampler and int((slot + 1) * share) > int(slot * share):
            sampler, turn = self.target_sampler, int(slot * share)
        index, wanted = sampler.draw(rng, turn)
        return self.cropper.labelled(self.decoded(sampler.survey, index), wanted, rng)

    def _stack(self, pairs: list[tuple[Pixels, Pixels]]) -> tuple[Tensor, Tensor]:
        side = self.plan.data.crop
        images, values = (
            np.empty((len(pairs), side, side, 3), np.uint8),
            np.empty((len(pairs), side, side), np.uint8),
        )
        for i, pair in enumerate(pairs):
            images[i], values[i] = pair
        return torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(values)
