"""Time this checkout beside version 0.3.0: python benchmarks/against_release.py PYTHON

PYTHON is the interpreter of an installation of commit 36c574a. Each version runs in a process of its own, and they
take turns. A repeat's figure is the median of its turns. Weights are random and images made up, so nothing is fetched.
With the `study` extra installed, a U-Net's prediction is timed too.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from timeit import repeat

import numpy as np
import torch
from made_up import write_data
from PIL import Image

from copt_uda import Segmenter
from copt_uda.precision import has_bfloat16
from copt_uda.train import make_config, train

RELEASE, PRESET = "36c574a", "own-data-cpu"
FRAME, EIGHT_MEGAPIXELS = (1242, 375), (3264, 2448)
TURNS = {"labelled step": 3, "self-training step": 3, "a 1242×375 frame": 1, "8 megapixels, not resized": 1}
QUIET = {"model.weights": "random", "runtime.device": "cpu", "report": False}


def serve(data: Path, out: Path) -> None:
    """Runs in either version, with that version's `workload`: does each task named on its input, and prints times."""
    from workload import make_batch, make_step

    with redirect_stdout(sys.stderr):
        settings = QUIET | {"check_images": 0}
        train(make_config(PRESET, data=data, method="source-only", steps=1, settings=settings), out)
    model, native = Segmenter.load(out, "cpu"), Segmenter.load(out, "cpu", "native")
    step = make_step(torch.device("cpu"), {"feature_distance.classes": []}, PRESET)
    batch, frame = make_batch(step, 0), Image.open(data.parent / "target/0.jpg")
    labelled = batch._replace(images=batch.images._replace(target=batch.images.target[:0]))
    small, large = np.asarray(frame), np.asarray(frame.resize(EIGHT_MEGAPIXELS))
    work = (
        lambda: step(1, labelled),
        lambda: step(1000, batch),
        lambda: model.predict(small),
        lambda: native.predict(large),
    )
    tasks: dict[str, Callable[[], object]] = dict(zip(TURNS, work, strict=True))
    for line in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        tasks[line.strip()]()
        print(time.perf_counter() - wall, time.process_time() - cpu, flush=True)


def compare(released_python: str, scratch: Path, repeats: int, large: bool) -> None:
    here, data = Path(__file__).resolve().parent, write_data(scratch / "small", FRAME, 2, 11)
    workloads = {
        released_python: subprocess.check_output(["git", "show", f"{RELEASE}:benchmarks/workload.py"], cwd=here),
        sys.executable: (here / "workload.py").read_bytes(),
    }

    def turn(worker: subprocess.Popen[str], task: str) -> list[float]:
        assert worker.stdin and worker.stdout
        print(task, file=worker.stdin, flush=True)
        return [float(word) for word in (worker.stdout.readline() or sys.exit("A version failed: see above.")).split()]

    with ExitStack() as stack:
        workers = []
        for python, workload in workloads.items():
            folder = Path(tempfile.mkdtemp(dir=scratch))
            (folder / "workload.py").write_bytes(workload)
            (folder / "made_up.py").write_bytes((here / "made_up.py").read_bytes())
            (folder / "worker.py").write_bytes(Path(__file__).read_bytes())
            command = [python, str(folder / "worker.py"), "--serve", str(data), str(folder / "run")]
            environment = os.environ | {"COPT_CACHE": str(folder)}
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
            workers.append(stack.enter_context(worker))
        for task, turns in TURNS.items():
            long = "megapixels" in task  # once is enough, with no turn to warm up
            if long and not large:
                continue
            count = 1 if long else repeats
            times = [[turn(worker, task) for worker in workers] for _ in range(count * turns + (not long))]
            wall, _ = np.median(np.reshape(times[-count * turns :], (count, turns, 2, 2)), axis=1).T
            show(f"{task}: 0.3.0, seconds", wall[0])
            show(f"{task}: now, seconds", wall[1])
            show(f"{task}: times as fast", wall[0] / wall[1])


def time_unet(repeats: int) -> None:
    import segmentation_models_pytorch as smp

    network = smp.Unet("resnet18", encoder_weights=None, classes=11).eval().requires_grad_(False)
    network.to(memory_format=torch.channels_last)
    frame = torch.randn(1, 3, 384, 1248).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(torch.device("cpu"))):
        times = repeat(lambda: network(frame).max(1), number=1, repeat=1 + repeats)
    show("a 1242×375 frame: U-Net, seconds", times[1:])


def data_wait(scratch: Path, repeats: int) -> None:
    """The first steps of a real run, in which most images are decoded for the first time.

    A row of its log is a repeat, but for the first, where the loader starts, and the last, where it has finished.
    """
    steps = (2 + repeats) * 4
    data = write_data(scratch / "large", EIGHT_MEGAPIXELS, 2 * steps, 4)
    settings = QUIET | {"teacher.start": 0, "check_images": 0, "log_every": 4}
    with redirect_stdout(sys.stderr):
        train(make_config("own-data-cpu", data=data, method="mic", steps=steps, settings=settings), scratch / "run")
    rows = list(csv.DictReader((scratch / "run/log.csv").read_text().splitlines()))[1:-1]
    show("data wait, % of the step", [100 * float(row["data_wait"]) / float(row["seconds_per_step"]) for row in rows])


def show(name: str, repeats: np.ndarray | list[float]) -> None:
    print(f"{name:<44}{np.median(repeats):.3g} ({min(repeats):.3g} to {max(repeats):.3g})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--large", action="store_true", help="also time an 8-megapixel image, and the wait for such data"
    )
    arguments = parser.parse_args()
    native = "has" if has_bfloat16(torch.device("cpu")) else "lacks"
    print(f"{torch.get_num_threads()} threads of a CPU that {native} bfloat16. Median (range) of the repeats.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COPT_CACHE"] = scratch
        compare(arguments.python, Path(scratch), arguments.repeats, arguments.large)
        if find_spec("segmentation_models_pytorch"):
            time_unet(arguments.repeats)
        if arguments.large:
            data_wait(Path(scratch), arguments.repeats)


if __name__ == "__main__":
    serve(*map(Path, sys.argv[2:])) if sys.argv[1:2] == ["--serve"] else main()
