"""Time the product's step beside the published schedule: python benchmarks/step.py [--json] [--set KEY=VALUE]

Each runs in a process of its own, so that its peak memory is its own, and they take turns step by step.
"""

import argparse
import gc
import json
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any

import numpy as np
import torch
from published_step import PublishedStep
from workload import count_tflop, make_batch, make_lesson, make_step

from copt_uda.devices import pick_device
from copt_uda.models import mit
from copt_uda.train.data.sampling.batch import map_tensors
from copt_uda.train.planning.layers import make_config, parse_assignments
from copt_uda.train.planning.rules import Facts, resolve

CPU_SIZE = {"model.encoder": "mit-b0", "data.crop": 256}
_worker: dict[str, Any] = {}


def seconds(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def prepare(prefix: str, device: torch.device, settings: dict[str, Any], steps: int) -> None:
    if prefix == "graph_":
        settings = settings | {"runtime.cuda_graph": True}
    if baseline := prefix == "baseline_":
        settings = {key: value for key, value in settings.items() if not key.startswith("runtime.")}
        settings["runtime.precision"] = "float32"
        torch.backends.cudnn.benchmark = True  # as published
    step = make_step(device, settings, settings["preset"])
    if "text_teacher" in step.parts:
        step.parts["text_teacher"].set_extra_state(make_lesson(step.plan.data.crop))
    batches = [map_tensors(torch.Tensor.cpu, make_batch(step, seed)) for seed in range(steps)]
    _worker.update(device=device, batches=batches, step=PublishedStep(step) if baseline else step)
    del step
    gc.collect()  # or the product's networks would count in the baseline's peak
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()


def time_step(index: int) -> tuple[float, float]:
    """Wall and CPU time."""
    device = _worker["device"]
    batch = map_tensors(lambda tensor: tensor.to(device), _worker["batches"][index])
    start = time.process_time()
    return seconds(lambda: _worker["step"](index, batch), device), time.process_time() - start


def peak_gb() -> float:
    if _worker["device"].type == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def compare_steps(
    prefixes: list[str], device: torch.device, settings: dict[str, Any], warmup: int, steps: int, repeats: int
) -> dict[str, Any]:
    """A repeat's figure is the median of its steps."""
    total = warmup + steps * repeats
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {
            prefix: stack.enter_context(ProcessPoolExecutor(1, spawn, prepare, (prefix, device, settings, total)))
            for prefix in prefixes
        }
        times = [[pool.submit(time_step, i).result() for pool in pools.values()] for i in range(total)]
        wall, cpu = np.median(np.reshape(times[warmup:], (repeats, steps, len(pools), 2)), axis=1).T
        result: dict[str, Any] = {}
        for (prefix, pool), own in zip(pools.items(), wall, strict=True):
            result |= spread(f"{prefix}seconds", own) | {f"{prefix}peak_gb": pool.submit(peak_gb).result()}
    if "baseline_" in pools:
        result |= spread("speedup", wall[-1] / wall[0]) | spread("cpu_time_speedup", cpu[-1] / cpu[0])
    return result


def spread(name: str, repeats: np.ndarray) -> dict[str, Any]:
    return {name: float(np.median(repeats)), f"{name}_range": [float(f"{end(repeats):.4g}") for end in (min, max)]}


def matmul_tflops(device: torch.device, dtype: torch.dtype) -> float:
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    return 2 * side**3 / min(seconds(lambda: matrix @ matrix, device) for _ in range(8)) / 1e12


def compare_encoders(device: torch.device, name: str, side: int, batch: int) -> dict[str, float]:
    """Forward and backward in float32, on one scale's share of a batch."""
    from transformers import SegformerConfig, SegformerModel

    widths, depths = mit.VARIANTS[name]
    ours = mit.MiT(name, 0.1).to(device, memory_format=torch.channels_last)
    theirs = SegformerModel(SegformerConfig(hidden_sizes=list(widths), depths=list(depths))).to(device).train()
    images = torch.randn(batch, 3, side, side, device=device)
    passes = {
        "mit_seconds": lambda: (
            ours(images.contiguous(memory_format=torch.channels_last))[-1].square().mean().backward()
        ),
        "segformer_seconds": lambda: theirs(images).last_hidden_state.square().mean().backward(),
    }
    times = [[seconds(work, device) for work in passes.values()] for _ in range(12)]
    return dict(zip(passes, map(median, zip(*times[2:], strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in a repeat")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of copt-train")
    parser.add_argument("--preset", default="gta2cs", help="any other needs --product-only")
    parser.add_argument("--product-only", action="store_true", help="time the product's step and nothing else")
    parser.add_argument("--graph", action="store_true", help="on a GPU, also time the step as a CUDA graph")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    device = pick_device(arguments.device)
    on_gpu = device.type == "cuda"
    papers = arguments.preset == parser.get_default("preset")
    if not (papers or arguments.product_only):
        parser.error("Only the paper's step has a baseline. Add --product-only.")
    settings = (CPU_SIZE if papers and not on_gpu else {}) | {"preset": arguments.preset}
    settings |= parse_assignments(arguments.set)
    config = resolve(make_config(settings=settings), Facts(), device)

    result: dict[str, Any] = {
        "device": torch.cuda.get_device_name(device) if on_gpu else f"CPU, {torch.get_num_threads()} threads",
        "preset": config.preset,
        "size": f"{config.model.encoder}, {config.data.crop}×{config.data.crop}, batch {config.batch_size}",
        "precision": config.runtime.precision,
    }
    prefixes = ["", *["graph_"] * (arguments.graph and on_gpu), *["baseline_"] * (not arguments.product_only)]
    result |= compare_steps(prefixes, device, settings, 5 if on_gpu else 1, arguments.steps, arguments.repeats)
    if not arguments.product_only:
        tflop = count_tflop({key: value for key, value in settings.items() if not key.startswith("runtime.")})
        rate = matmul_tflops(device, getattr(torch, str(config.runtime.precision)))
        result |= {
            "step_tflop": tflop,
            "paper_step_tflop": count_tflop({}),
            "matmul_tflops": rate,
            "share_of_matmul_rate": tflop / result["seconds"] / rate,
            **compare_encoders(device, config.model.encoder, config.data.crop // 2, config.batch_size),
        }
    lines = (
        f"{key:<24}{value:.4g}" if isinstance(value, float) else f"{key:<24}{value}" for key, value in result.items()
    )
    print(json.dumps(result, indent=2) if arguments.json else "\n".join(lines))


if __name__ == "__main__":
    main()
