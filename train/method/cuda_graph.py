"""Replaying a step's passes as one CUDA graph, which saves launching thousands of small kernels."""

from collections.abc import Callable

import torch

from ..data.sampling.batch import Batch, map_tensors, tensors_of
from .phases import Phase
from .step import Outcome

EAGER_STEPS = 3
"""Real steps that come before the capture, so that libraries have made their one-time choices."""


class Graphed:
    """Stands in for `AdaptationStep.compute_gradients`. Each replay overwrites the gradients and the outcome.

    Processes exchange their gradients after it. The CoPT loss's small exchange is captured, as NCCL allows.
    """

    def __init__(self, compute: Callable[[Phase, Batch], Outcome]):
        self.compute = compute
        self.calls = 0
        self.phase: Phase | None = None
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.captured: tuple[Batch, Outcome] | None = None

    def __call__(self, phase: Phase, batch: Batch) -> Outcome:
        if phase is not self.phase:  # each has a graph of its own
            self.release()
            self.phase, self.graph = phase, torch.cuda.CUDAGraph()
        self.calls += 1
        if self.calls <= EAGER_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                outcome = self.compute(phase, batch)
            torch.cuda.current_stream().wait_stream(self.stream)
            return outcome
        if self.captured is None:
            inputs = map_tensors(torch.clone, batch)
            # The loader's threads go on pinning memory during the capture.
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.captured = inputs, self.compute(phase, inputs)
        inputs, outcome = self.captured
        for fixed, fresh in zip(tensors_of(inputs), tensors_of(batch), strict=True):
            fixed.copy_(fresh)
        self.graph.replay()
        return outcome

    def release(self) -> None:
        self.graph.reset()
        self.calls, self.captured = 0, None
