"""Check and time copt-uda on a GPU: the real commands, the comparisons, then the timings. gpu.sh starts this."""

import argparse
import csv
import json
import os
import re
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gpu_report import Part, Report

ROOT = Path(__file__).resolve().parents[1]
PYTHON = sys.executable
GRAPH = "runtime.cuda_graph=true"
SELF_TRAINING = ["teacher.start=0", "feature_distance.weight=0"]
DATA = {"own-data-gpu": "data.yaml", "gta2cs": "data"}
SMALL = {
    "own-data-gpu": ["model.encoder=dinov2-small", "model.head_width=8", "data.crop=56", "batch_size=2"],
    "gta2cs": [
        *("model.encoder=mit-b0", "model.head_width=8", "data.crop=64", "rare_classes.min_pixels=0"),
        *("data.source_size=[160,90]", "data.size=[128,64]", "data.margins=[2,15,2,2]"),
    ],
}
"""The sizes of the rehearsal on a CPU."""
FEW_KERNELS = ["model.encoder=test_vit", "model.hrda=false", "method=source-only", "feature_distance.weight=0"]
"""For the rehearsal of runtime.compile, as a CPU takes seconds to compile each."""
CPU_SLACK = 4
"""The rehearsal's time limits are this many times as long."""


def sets(*settings: str) -> list[str]:
    return [f"--set={setting}" for setting in settings]


def printed_json(output: str) -> dict[str, Any]:
    return json.JSONDecoder().raw_decode(output, output.index("\n{") + 1)[0]


def expect(holds: object, fault: str) -> None:
    if not holds:
        raise RuntimeError(fault)


def set_up(part: Part, on_cpu: bool) -> None:
    if wheels := sorted(ROOT.glob("wheels/*.whl")):
        options = "--quiet --no-index --no-deps --ignore-requires-python --target site"
        part.run(PYTHON, "-m", "pip", "install", *options.split(), *wheels)
    part.figures |= printed_json(part.run(PYTHON, ROOT / "benchmarks/gpu_inputs.py", "cpu" if on_cpu else "cuda"))


def training_arguments(run: str, preset: str, on_cpu: bool) -> list[str]:
    """The first checkpoint and validation come after two thirds of the steps, when self-training has begun."""
    third = 1 if on_cpu else 12
    arguments = ["--preset", preset, "--data", DATA[preset], "--embeddings", "text.pt", "--out", run]
    schedule = [f"steps={3 * third}", f"validate_every={2 * third}", f"log_every={max(third // 2, 1)}"]
    untrained = ["model.weights=random", "teacher.threshold=0"]  # or no pseudo-label would count
    return arguments + sets(*untrained, *schedule, *(SMALL[preset] if on_cpu else []))


def run_figures(run: str) -> dict[str, float]:
    with Path(run, "log.csv").open(encoding="utf-8") as file:
        *_, last_row = csv.DictReader(file)
    expect(float(last_row["loss/masked"]) > 0, "the run did not reach self-training")
    figures = {key: float(last_row[key]) for key in ("loss", "seconds_per_step", "data_wait", "memory_gb")}
    return figures | {"miou": json.loads(Path(run, "metrics.json").read_bytes())["miou"]}


def commands(preset: str, settings: list[str], part: Part, on_cpu: bool) -> None:
    """Train, kill, resume, score and predict."""
    run = part.name
    part.run("copt-train", *training_arguments(run, preset, on_cpu), *sets(*settings), kill_at=Path(run, "last.pt"))
    output = part.run("copt-train", "--resume", "--out", run)
    resumed = re.search(rf"on {'cpu' if on_cpu else 'cuda'}\S* \((\w+)\), from step ([1-9]\d*)", output)
    expect(resumed, "the run did not resume from its checkpoint on this device")
    part.figures |= {"precision": resumed[1], "resumed_from": int(resumed[2]), **run_figures(run)}
    part.figures["eval_miou"] = printed_json(part.run("copt-eval", run, "--json"))["miou"]
    part.run("copt-predict", run, "val/images", "--out", f"{run}-masks")
    expect(Path(f"{run}-masks/0.png").exists(), "copt-predict wrote no mask")
    expect(abs(part.figures["eval_miou"] - part.figures["miou"]) < 0.1, "copt-eval and the run's validation differ")


def two_processes(settings: list[str], part: Part, on_cpu: bool) -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    arguments = training_arguments(part.name, "own-data-gpu", on_cpu)
    part.run(PYTHON, "-m", *torchrun, "-m", "copt_uda.train", *arguments, *sets(*settings))
    part.figures |= run_figures(part.name)


def comparisons(part: Part, on_cpu: bool) -> None:
    tests = [ROOT / "tests/parity", ROOT / "tests/training/test_step.py"]
    chosen = "float32 and daformer and not separate" if on_cpu else "cuda or gpu"
    options = ["-v", "-rfEP", "--tb=short", "-p", "no:cacheprovider", "--basetemp=tests"]
    summary = part.run(PYTHON, "-m", "pytest", *tests, "-k", chosen, *options)
    part.figures["passed"] = int(re.findall(r"(\d+) passed", summary)[-1])


def timing(preset: str, settings: list[str], part: Part, on_cpu: bool, flags: str = "--product-only") -> None:
    options = ["--json", "--preset", preset, *flags.split(), *sets(*settings)]
    if on_cpu:
        options += ["--steps=1", "--repeats=1", *sets(*SMALL[preset])]
        options += sets(*FEW_KERNELS) if "runtime.compile=true" in settings else []
    part.figures |= printed_json(part.run(PYTHON, ROOT / "benchmarks/step.py", *options))


class Check(NamedTuple):
    seconds: int
    work: Callable[..., None]
    cards: int = 1
    rehearsed: bool = True


CHECKS = {
    "own-data-gpu": Check(180, partial(commands, "own-data-gpu", [])),
    "gta2cs": Check(240, partial(commands, "gta2cs", [])),
    "comparisons": Check(170, comparisons),
    "time": Check(240, partial(timing, "gta2cs", [], flags="--graph")),
    "torchrun": Check(90, partial(two_processes, []), cards=2),
    "torchrun-graph": Check(90, partial(two_processes, [GRAPH]), cards=2, rehearsed=False),
    "time-own-data": Check(90, partial(timing, "own-data-gpu", SELF_TRAINING, flags="--graph --product-only")),
    "time-float16": Check(70, partial(timing, "gta2cs", ["runtime.precision=float16"])),
    "time-checkpointing": Check(70, partial(timing, "gta2cs", ["runtime.activation_checkpointing=true"])),
    "gta2cs-graph": Check(240, partial(commands, "gta2cs", [GRAPH]), rehearsed=False),
    "time-compile": Check(540, partial(timing, "gta2cs", ["runtime.compile=true"])),
}
"""The most important come first."""


def environment(scratch: str, on_cpu: bool) -> dict[str, str]:
    """Commands run in `scratch` with this path, so a checkout's folders cannot stand in for the installed package."""
    return {
        "PYTHONPATH": os.pathsep.join([f"{scratch}/site", str(ROOT / "tests")]),
        "PATH": os.pathsep.join([f"{scratch}/site/bin", str(Path(PYTHON).parent), os.environ["PATH"]]),
        "COPT_CACHE": f"{scratch}/cache",
        **dict.fromkeys(["HF_HUB_OFFLINE", "PYTHONUNBUFFERED", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"], "1"),
        **dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], "lo"),
        **({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {}),
    }


def run_checks(names: list[str], report: Report, on_cpu: bool, slack: int) -> None:
    report.parts = {name: {"result": "not run"} for name in ["set-up", *names]}
    if not report.attempt("set-up", partial(set_up, on_cpu=on_cpu), 120 * slack):
        return
    cards = len(report.parts["set-up"]["figures"]["cards"])
    for name in names:
        check = CHECKS[name]
        if check.rehearsed if on_cpu else cards >= check.cards:
            report.attempt(name, partial(check.work, on_cpu=on_cpu), check.seconds * slack)
        else:
            report.parts[name] = {"result": "skipped", "needs_cards": check.cards}


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu.sh", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(CHECKS)}")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses at small sizes")
    parser.add_argument("--minutes", type=float, default=9.5, help="for all parts together (default: 9.5)")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"), help="default: gpu-check.json")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.parts if name not in CHECKS]:
        parser.error(f"There is no part {unknown[0]}. All: {', '.join(CHECKS)}.")
    on_cpu = arguments.device == "cpu"
    slack = CPU_SLACK if on_cpu else 1
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    report = Report(arguments.out.resolve(), 60 * arguments.minutes * slack)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(f"Cut off. See {report.path}"))  # which ends the command too
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ.update(environment(scratch, on_cpu))
        run_checks(list(dict.fromkeys(arguments.parts or CHECKS)), report, on_cpu, slack)
    report.save()
    print(f"Wrote {report.path}")
    if left := [name for name, entry in report.parts.items() if entry["result"] not in ("passed", "skipped")]:
        sys.exit(f"These did not pass, or were not reached: {' '.join(left)}")


if __name__ == "__main__":
    main()
