"""Replaying a step's passes as one CUDA graph, which saves launching thousands of small kernels."""

from collections.abc import Callable

import torch

from ..data.sampling.batch import Batch, map_tensors, tensors_of
from .step import Outcome

EAGER_STEPS = 3
"""Real steps that come before the capture, so that libraries have made their one-time choices."""


class Graphed:
    """Stands in for `AdaptationStep.compute_gradients`. Each replay overwrites the gradients and the outcome.

    Processes exchange their gradients after it. The CoPT loss's small exchange is captured, as NCCL allows.
    """

    def __init__(self, compute: Callable[[Batch], Outcome]):
        self.compute = compute
        self.calls = self.targets = 0
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.captured: tuple[Batch, Outcome] | None = None

    def __call__(self, batch: Batch) -> Outcome:
        if len(batch.images.target) != self.targets:  # self-training has started, with other passes
            self.calls, self.captured, self.graph = 0, None, torch.cuda.CUDAGraph()
            self.targets = len(batch.images.target)
        self.calls += 1
        if self.calls <= EAGER_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                outcome = self.compute(batch)
            torch.cuda.current_stream().wait_stream(self.stream)
            return outcome
        if self.captured is None:
            inputs = map_tensors(torch.clone, batch)
            # The loader's threads go on pinning memory during the capture.
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.captured = inputs, self.compute(inputs)
        inputs, outcome = self.captured
        for fixed, fresh in zip(tensors_of(inputs), tensors_of(batch), strict=True):
            fixed.copy_(fresh)
        self.graph.replay()
        return outcome
