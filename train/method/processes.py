"""Working as one of the processes that `torchrun` starts. Alone, all of this does nothing."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from copt_uda.devices import pick_device
from copt_uda.errors import UserError

_PATIENCE = timedelta(hours=3)
"""The others wait while the first process reads a large data set for the first time."""


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def on_main[T](self, work: Callable[[], T]) -> T:
        """Do `work` in the first process, and give them all its result or its error."""
        if self.count == 1:
            return work()
        box: list[Any] = [None]
        if self.is_main:
            try:
                box[0] = work()
            except (UserError, OSError) as error:
                box[0] = UserError(str(error))
        dist.broadcast_object_list(box, device=torch.device("cpu"))
        result: T = box[0]
        if isinstance(result, UserError):
            raise result
        return result

    def first_of(self, message: str | None) -> str | None:
        """The first message that any process has. This goes through the CPU, so a GPU runs on."""
        if self.count == 1 or not self.sum(torch.tensor([int(message is not None)])).item():
            return message
        messages: list[str | None] = [None] * self.count
        dist.all_gather_object(messages, message)
        return next(filter(None, messages))

    def sum(self, values: Tensor) -> Tensor:
        if self.count > 1:
            values = values.clone()
            dist.all_reduce(values)
        return values

    def take_from_main(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.count > 1 else ():
            dist.broadcast(tensor, src=0)


def average_gradients(network: nn.Module) -> None:
    """In one exchange after the last pass, which leaves the passes free to be captured as a CUDA graph."""
    if dist.is_available() and dist.is_initialized():
        gradients = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
        total = torch.cat([gradient.flatten() for gradient in gradients]).div_(dist.get_world_size())
        dist.all_reduce(total)
        means = total.split([gradient.numel() for gradient in gradients])
        torch._foreach_copy_(gradients, [mean.view(old.shape) for mean, old in zip(means, gradients, strict=True)])


@contextmanager
def join_processes(device_name: str) -> Iterator[Processes]:
    device = pick_device(device_name, for_training=True)
    several = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if device.type == "cuda":
        if several and not dist.is_nccl_available():
            raise UserError(
                "Several GPUs need NCCL, which this PyTorch lacks, as all builds for Windows do. "
                "Run copt-train on one GPU, without torchrun, or use Linux or WSL 2."
            )
        index = os.environ.get("LOCAL_RANK", 0) if several else device.index or 0
        device = pick_device(f"cuda:{index}", for_training=True)
        torch.cuda.set_device(device)
    if not several:
        yield Processes(device)
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield Processes(device, dist.get_rank(), dist.get_world_size())
        # Only on success, as NCCL would wait for the others. A process that fails just exits, and torchrun ends them.
        dist.destroy_process_group()
    finally:
        # gloo's threads need the interpreter to free their last tensors, and abort if it is already shutting down.
        time.sleep(0.5)
