"""Count a step's operators and peak memory on a GPU, without one: python benchmarks/counts.py [PRESET ...]

The real step runs on tensors that have only shapes, with the casts of CUDA's autocast. These are counts, not
measurements. An operator is a call that computes, so views and empty tensors are none. Memory is the most bytes
that tensors hold at once, without CUDA's own, cuDNN's work space or the allocator's gaps.
"""

import argparse
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from workload import make_batch, make_plan, step_of

from copt_uda.train.config.plan import Plan
from copt_uda.train.planning.device import estimated_bytes
from copt_uda.train.planning.layers import parse_assignments, preset_names

CUDA, META = torch.device("cuda"), torch.device("meta")
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view", "lift_fresh"}
_KEEP_LAYOUT = {"convolution", "convolution_backward", "upsample_bilinear2d_backward", "native_batch_norm_backward"}
_NARROWED = [(F, "linear"), (F, "conv2d"), (F, "conv_transpose2d"), (F, "scaled_dot_product_attention")]
_WIDENED = [(F, "layer_norm"), (F, "group_norm"), (F, "interpolate"), (Tensor, "softmax"), (torch, "addcmul")]
"""What the networks call of CUDA's autocast lists. A test holds these against PyTorch's own."""


class Counts(NamedTuple):
    plan: Plan
    operators: Counter[str]
    peak_gb: float


class Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operators: Counter[str] = Counter()
        self.live: dict[int, int] = {}
        self.held = self.peak = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function.namespace == "aten" and not function.is_view:
            name = function.overloadpacket.__name__
            self.operators[name] += name not in _FREE
            if name in _KEEP_LAYOUT and any(_channels_last(x) for x in args):
                result = tree_map_only(Tensor, _as_channels_last, result)
            self.hold(result)
        return result

    def hold(self, tensors: Any) -> None:
        for tensor in tree_leaves(tensors):
            if isinstance(tensor, Tensor) and id(storage := tensor.untyped_storage()) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                self.held += storage.nbytes()
                weakref.finalize(storage, self._release, id(storage))
        self.peak = max(self.peak, self.held)

    def _release(self, key: int) -> None:
        self.held -= self.live.pop(key)


def _channels_last(value: Any) -> bool:
    return isinstance(value, Tensor) and value.ndim == 4 and value.stride(1) == 1 and value.stride(3) > 1


def _as_channels_last(tensor: Tensor) -> Tensor:
    """CUDA's kernels keep this layout, where the shape rules do not."""
    return torch.empty_like(tensor, memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def fused_attention(*qkv: Tensor, **_: Any) -> Tensor:
    """PyTorch would ask the card which kernel to take. No fused one keeps the attention matrix."""
    return torch.ops.aten._scaled_dot_product_efficient_attention(*qkv, None, True)[0]


def _casting(function: Callable[..., Tensor], narrow: bool) -> Callable[..., Tensor]:
    def call(*args: Any, **kwargs: Any) -> Tensor:
        if torch.is_autocast_enabled("cpu"):
            dtype = torch.get_autocast_dtype("cpu") if narrow else torch.float32
            args = tuple(x.to(dtype) if isinstance(x, Tensor) else x for x in args)
        return function(*args, **kwargs)

    return call


@contextmanager
def cuda_autocast_rules() -> Iterator[None]:
    """Shape-only tensors have no autocast, so the CPU's, which leaves them alone, serves as its switch."""
    with ExitStack() as stack:
        stack.enter_context(patch("torch.autocast", lambda _, *args, **kw: torch.amp.autocast("cpu", *args, **kw)))
        stack.enter_context(patch("torch.amp.autocast_mode.is_autocast_available", lambda _: True))
        stack.enter_context(patch.object(F, "scaled_dot_product_attention", fused_attention))
        for owner, name in _NARROWED + _WIDENED:
            stack.enter_context(patch.object(owner, name, _casting(getattr(owner, name), (owner, name) in _NARROWED)))
        yield


@contextmanager
def imagined_card(gb: float, capability: tuple[int, int] = (8, 6)) -> Iterator[None]:
    with (
        patch("torch.cuda.get_device_capability", lambda *_: capability),
        patch("torch.cuda.get_device_properties", lambda *_: SimpleNamespace(total_memory=gb * 1e9)),
    ):
        yield


def count(preset: str, settings: dict[str, Any], card_gb: float = 24) -> Counts:
    with imagined_card(card_gb):
        plan = make_plan(CUDA, settings, preset)
    with META:
        step = step_of(plan, META)
    for group in step.optimizer.param_groups:  # as on a GPU, after its first step
        group["fused"] = True
        for parameter in group["params"]:
            moments = {name: torch.empty_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            step.optimizer.state[parameter] = {"step": parameter.new_empty(()), **moments}
    batch, counting = make_batch(step, 0), Counting()
    networks = [step.student, *step.parts.values()]
    weights = [[*network.parameters(), *network.buffers()] for network in networks]
    moments = [*step.optimizer.state.values()]
    counting.hold([batch, weights, moments, [*step.weights.copies.values()]])
    with cuda_autocast_rules(), counting:
        step(plan.steps - 1, batch)
    return Counts(plan, counting.operators, counting.peak / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=preset_names())
    parser.add_argument("--card", type=float, default=24, help="its memory in GB")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of copt-train")
    arguments = parser.parse_args()
    print("| Preset | Operators | Casts | Checkpointing | Peak, GB | The plan's estimate without checkpointing, GB |")
    for preset in arguments.presets:
        plan, operators, peak = count(preset, parse_assignments(arguments.set), arguments.card)
        cells = f"{operators.total():,} | {operators['_to_copy']:,} | {plan.runtime.activation_checkpointing}"
        print(f"| `{preset}` | {cells} | {peak:.1f} | {estimated_bytes(plan, 19) / 1e9:.1f} |", flush=True)


if __name__ == "__main__":
    main()
