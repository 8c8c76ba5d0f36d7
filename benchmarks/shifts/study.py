"""The defaults on seven real shifts: python benchmarks/shifts/study.py REPOSITORIES [--shifts …] [--arms …]

REPOSITORIES holds the clones that the seven data files name. Each finished run adds a line to results.jsonl.
Runs found there are skipped and interrupted ones resume, so the same command continues the study.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from arms import ARMS, RESULTS, SHIFTS, read_results, recipe
from filelock import FileLock
from forms import data_file, masks_folder, plain_copy, split_of
from PIL import Image

from copt_uda.train.scoring.scores import class_scores, confusion_matrix, mean_iou

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent
KEPT = ("miou", "iou", "kept", "reason", "source_miou", "adapted_miou", "check")
DOMAINS = {"dusk": ["day-time", "night-time"], "carla": ["synthetic", "real"]}
LABELLER = "ViT-B-16"


def run(*words: object, log: Path, threads: int = 1) -> dict[str, float]:
    start = time.monotonic()
    with log.open("a") as file:
        process = subprocess.Popen(
            [*map(str, words)], stdout=file, stderr=file, env=os.environ | {"OMP_NUM_THREADS": str(threads)}
        )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words[0]} failed. See {log}")
    return {
        "minutes": round((time.monotonic() - start) / 60, 2),
        "cpu_minutes": round((usage.ru_utime + usage.ru_stime) / 60, 2),
        "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),
    }


@dataclass
class Study:
    repositories: Path
    work: Path
    results: Path
    threads: int

    def embeddings(self, shift: str, classes: Path, for_masks: bool = False) -> Path:
        """The paper's attributes for the shift's DOMAINS, or else for real photographs. Masks take day and night."""
        name = f"{shift}-{LABELLER}" if for_masks else shift
        table, artifact, log = (self.work / f"{name}.{suffix}" for suffix in ("parquet", "pt", "log"))
        domains = ["day-time", "night-time"] if for_masks else DOMAINS.get(shift, ["real"])
        model = ["--model", LABELLER] if for_masks else []
        with FileLock(self.work / f"{shift}.lock"):
            if not table.exists():
                run(BIN / "copt-prompts", "generate", "--source=paper", "--out", table, "--domains", *domains, log=log)
            if not artifact.exists():
                run(BIN / "copt-embed", "--classes", classes, "--attributes", table, "--out", artifact, *model, log=log)
        return artifact

    def label(self, shift: str, data: Path, role: str, out: Path, *flags: object) -> None:
        images = [sample.image for sample in split_of(data, role).samples]
        if not all((out / f"{Path(image).stem}.png").exists() for image in images):
            words = ["--embeddings", self.embeddings(shift, data, True), "--data", data, "--out", out, "--overwrite"]
            run(BIN / "copt-label", *images, *words, "--device=cpu", *flags, log=out.with_name(f"{out.name}.log"))

    def completed_by_text(self, shift: str, data: Path, model: Path) -> dict[str, Any]:
        """The scores of `copt-label --model` on the validation images, whose label values are their rows."""
        val, out = split_of(data, "val"), model / "completed"
        self.label(shift, data, "val", out, "--model", model)
        masks = (np.asarray(Image.open(out / f"{Path(sample.image).stem}.png")) for sample in val.samples)
        pairs = zip(map(val.read_label, val.samples), masks, strict=True)
        iou = class_scores(sum(confusion_matrix(*pair, len(val.classes)) for pair in pairs), val.classes)["iou"]
        return {"miou": mean_iou(iou), "iou": iou}

    def one(self, shift: str, arm: str, seed: int) -> None:
        done, (form, flags, *_) = read_results(self.results, recipe()), ARMS[arm]
        if (shift, arm, seed) in done:
            return
        if arm == "u-net" and (shift, "default", 0) not in done:
            print(f"{shift} {arm}: left out, as it needs the time of default")
            return
        with FileLock(self.work / f"{shift}.lock"):
            data = data_file(shift, "unlabelled" if form == "plain" else form, self.repositories, self.work)
            data = plain_copy(data, self.work / f"{shift}-plain") if form == "plain" else data
        if form == "text":
            self.label(shift, data, "target", masks_folder(data), "--min-confidence=0.5")
        out = self.work / recipe() / f"{shift}-{arm}-{seed}"
        out.parent.mkdir(exist_ok=True)
        if arm == "u-net":
            default = done[shift, "default", 0]
            words = [sys.executable, HERE / "unet.py", data, out, default["step_minutes"] * default["threads"]]
        else:
            words = [BIN / "copt-train", "--data", data, "--out", out, "--resume"]
            words += ["--seed", seed, "--set", "runtime.device=cpu", *shlex.split(flags)]
            words += [] if "--method" in flags else ["--embeddings", self.embeddings(shift, data, form == "text")]
        resumed = (out / "last.pt").exists()
        usage = run(*words, log=out.with_name(f"{out.name}.log"), threads=self.threads)
        metrics = json.loads((out / "metrics.json").read_bytes())
        metrics |= self.completed_by_text(shift, data, out) if form == "fewer" else {}
        row = {"shift": shift, "arm": arm, "seed": seed, "recipe": recipe()} | {key: metrics.get(key) for key in KEPT}
        row |= {"threads": self.threads, "step_minutes": round(metrics["seconds"] / 60, 2)}
        row |= {} if resumed else usage  # which would cover only the last part
        with FileLock(self.work / "results.lock"), self.results.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        print(f"{shift} {arm} {seed}: {row['miou']:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", type=Path)
    parser.add_argument("--shifts", nargs="+", choices=SHIFTS, default=SHIFTS)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--work", type=Path, default=Path("runs/shifts"), help="for checkpoints, logs and data files")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--threads", type=int, default=1, help="for each run")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    folders = options.repositories.resolve(), options.work.resolve()
    study = Study(*folders, options.results, options.threads)
    runs = [
        (shift, arm, seed)
        for seed, arm, shift in product(options.seeds, options.arms, options.shifts)
        if seed < ARMS[arm].seeds and shift in ARMS[arm].shifts
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda job: study.one(*job), runs))


if __name__ == "__main__":
    main()
