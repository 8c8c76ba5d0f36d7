"""The defaults on five real shifts: python benchmarks/shifts/study.py REPOSITORIES [--shifts …] [--arms …]

REPOSITORIES holds the clones that the five data files name. Each finished run adds a line to results.jsonl.
Runs found there are skipped and interrupted ones resume, so the same command continues the study.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from forms import SHIFTS, data_file, plain_copy

from copt_uda.train import Config, make_config
from copt_uda.train.config.stored import shaping

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent
RUINED = "--steps 400 --set teacher.start=0.75"
ARMS = {
    "default": (2, "unlabelled", ""),
    "source-only": (2, "unlabelled", "--method source-only"),
    "three-labels": (1, "three", ""),
    "all-labels": (1, "all", "--method source-only"),
    "u-net": (1, "plain", ""),
    "0.2.0": (1, "plain", "--set runtime.precision=bfloat16"),
    "ruined-rate": (1, "unlabelled", f"{RUINED} --set optimizer.restart=40"),
    "ruined-masking": (1, "unlabelled", f"{RUINED} --set masking.weight=50 --set masking.ratio=0.95"),
    "ruined-teacher": (
        1,
        "unlabelled",
        f"{RUINED} --set teacher.decay=0 --set teacher.threshold=0 --set mix.weight=100",
    ),
}
"""Each arm's number of seeds, the form of its data, and its flags."""
KEPT = ("miou", "iou", "kept", "reason", "source_miou", "adapted_miou", "check")


def recipe() -> str:
    """A checksum of the default settings, so that runs of another recipe are never mixed in."""
    asked, usual = make_config("own-data-cpu").flat(), Config().flat()
    settings = sorted((key, value) for key, value in shaping(asked).items() if value != usual[key])
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:8]


def read_results(path: Path) -> dict[tuple[str, str, int], dict[str, Any]]:
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines() if path.exists() else [])
    current = recipe()
    return {(r["shift"], r["arm"], r["seed"]): r for r in rows if r["recipe"] == current or r["arm"] == "0.2.0"}


def run(*words: object, log: Path) -> dict[str, float]:
    with log.open("a") as file:
        process = subprocess.Popen(
            [*map(str, words)], stdout=file, stderr=file, env=os.environ | {"OMP_NUM_THREADS": "1"}
        )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words[0]} failed. See {log}")
    return {
        "cpu_minutes": round((usage.ru_utime + usage.ru_stime) / 60, 2),
        "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),
    }


@dataclass
class Study:
    repositories: Path
    work: Path
    results: Path
    released: Path | None

    def embeddings(self, shift: str, classes: Path) -> Path:
        """The paper's attributes for day and night, or else those for real photographs."""
        table, artifact, log = (self.work / f"{shift}.{suffix}" for suffix in ("parquet", "pt", "log"))
        with FileLock(self.work / f"{shift}.lock"):
            if not table.exists():
                domains = ["day-time", "night-time"] if shift == "dusk" else ["real"]
                run(
                    BIN / "copt-prompts",
                    "generate",
                    "--source",
                    "paper",
                    "--out",
                    table,
                    "--domains",
                    *domains,
                    log=log,
                )
            if not artifact.exists():
                run(BIN / "copt-embed", "--classes", classes, "--attributes", table, "--out", artifact, log=log)
        return artifact

    def one(self, shift: str, arm: str, seed: int) -> None:
        done, (_, form, flags) = read_results(self.results), ARMS[arm]
        if (shift, arm, seed) in done:
            return
        if (arm == "0.2.0" and not self.released) or (arm == "u-net" and (shift, "default", 0) not in done):
            print(f"{shift} {arm}: left out, as it needs {'--released' if arm == '0.2.0' else 'the time of default'}")
            return
        with FileLock(self.work / f"{shift}.lock"):
            data = data_file(shift, "unlabelled" if form == "plain" else form, self.repositories, self.work)
            data = plain_copy(data, self.work / f"{shift}-plain") if form == "plain" else data
        out = self.work / recipe() / f"{shift}-{arm}-{seed}"
        out.parent.mkdir(exist_ok=True)
        if arm == "u-net":
            words = [sys.executable, HERE / "unet.py", data, out, done[shift, "default", 0]["step_minutes"]]
        else:
            words = [self.released if arm == "0.2.0" else BIN / "copt-train", "--data", data, "--out", out, "--resume"]
            words += ["--seed", seed, "--set", "runtime.device=cpu", *shlex.split(flags)]
            words += [] if "source-only" in flags else ["--embeddings", self.embeddings(shift, data)]
        usage = run(*words, log=out.with_name(f"{out.name}.log"))
        metrics = json.loads((out / "metrics.json").read_bytes())
        row = {"shift": shift, "arm": arm, "seed": seed, "recipe": recipe()} | {key: metrics.get(key) for key in KEPT}
        row |= {"step_minutes": round(metrics["seconds"] / 60, 2)} | usage
        with FileLock(self.work / "results.lock"), self.results.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        print(f"{shift} {arm} {seed}: {row['miou']:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", type=Path)
    parser.add_argument("--shifts", nargs="+", choices=SHIFTS, default=SHIFTS)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--released", type=Path, help="the copt-train of an installation of version 0.2.0")
    parser.add_argument("--work", type=Path, default=Path("runs/shifts"), help="for checkpoints, logs and data files")
    parser.add_argument("--results", type=Path, default=HERE / "results.jsonl")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, of one thread each")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    study = Study(options.repositories.resolve(), options.work.resolve(), options.results, options.released)
    runs = [(s, a, seed) for seed in options.seeds for a in options.arms for s in options.shifts if seed < ARMS[a][0]]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda job: study.one(*job), runs))


if __name__ == "__main__":
    main()
