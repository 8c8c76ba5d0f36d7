"""Run by torchrun in `test_processes.py`: trains, is interrupted on one rank, and keeps each rank's state."""

import os
import runpy
import signal
from types import SimpleNamespace

import torch

from copt_uda import CoPTLoss
from copt_uda.train.method.step import AdaptationStep
from copt_uda.train.run import lesson

RANK, step_once, exchanges = int(os.environ["RANK"]), AdaptationStep.__call__, []


def counting(values, all_reduce=torch.distributed.all_reduce):
    exchanges.append(values.numel())
    all_reduce(values)


def shared_loss_gradient():
    """Each rank has one of two images."""
    generator = torch.Generator().manual_seed(0)
    text, features = torch.randn(3, 5, generator=generator), torch.randn(2, 6, 4, 4, generator=generator)
    labels, own = (
        torch.randint(3, (2, 4, 4), generator=generator),
        features[RANK : RANK + 1].clone().requires_grad_(),
    )
    CoPTLoss(text, 6)(own, labels[RANK : RANK + 1]).backward()
    return {"inputs": (text, features, labels), "gradient": own.grad}


def watched(self, step, batch):
    exchanges.clear()
    outcome = step_once(self, step, batch)
    if RANK == 1 and str(step + 1) == os.environ.get("STOP_AT"):
        signal.raise_signal(signal.SIGTERM)
    if step + 1 == self.plan.steps:
        state = {
            "weights": dict(self.student.named_parameters()),
            "bank": self.parts["copt"].bank,
            "source": batch.images.source,
        }
        torch.save(
            state
            | {"exchanges": sum(size > self.parts["copt"].bank.numel() + 3 for size in exchanges)}
            | shared_loss_gradient(),
            f"rank{RANK}.pt",
        )
    return outcome


AdaptationStep.__call__, torch.distributed.all_reduce = watched, counting
lesson.TextScorer = lambda *_: SimpleNamespace(
    score=lambda image, _: (torch.tensor(image).permute(2, 0, 1) / 255, None)
)
lesson.READABLE = -1  # so this stand-in for CLIP teaches
runpy.run_module("copt_uda.train", run_name="__main__")
