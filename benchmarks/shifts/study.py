"""The defaults on seven real shifts: python benchmarks/shifts/study.py REPOSITORIES [--shifts …] [--arms …]

REPOSITORIES holds the clones that the seven data files name. Each finished run adds a line to results.jsonl.
Runs found there are skipped and interrupted ones resume, so the same command continues the study.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from answers import asked_points, random_points, write_answers
from arms import ARMS, RESULTS, SHIFTS, read_results, recipe
from filelock import FileLock
from forms import data_file, split_of, with_points

from copt_uda.embeddings import load_embeddings, save_embeddings

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent
KEPT = ("miou", "iou", "kept", "source_miou", "adapted_miou", "text_weight")
DOMAINS = {"dusk": ["day-time", "night-time"], "carla": ["synthetic", "real"]}
ROUNDS, POINTS_IN_ROUND = 2, 50
MAIN_ARMS = ("default", "source-only", "mic")
"""The other arms' second seeds come last."""
ON_GPU = ["--set=runtime.cuda_graph=true", "--set=runtime.workers=1", "--set=checkpoint_every=100000"]


@dataclass
class Study:
    repositories: Path
    work: Path
    results: Path
    device: str

    def run(self, *words: object, beside: Path) -> None:
        """On one thread, with a log beside what it makes."""
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        with Path(f"{beside}.log").open("a") as log:
            if subprocess.run([*map(str, words)], stdout=log, stderr=log, env=environment).returncode:
                raise RuntimeError(f"{words[0]} failed. See {log.name}")

    def data(self, shift: str, form: str = "unlabelled") -> Path:
        return data_file(shift, form, self.repositories, self.work)

    def folder(self, shift: str, arm: str, seed: int) -> Path:
        return self.work / recipe() / f"{shift}-{arm}-{seed}"

    def embeddings(self, shift: str, text: str) -> Path:
        """From the paper's attributes for the shift's DOMAINS, or else for real photographs; or a control."""
        table, artifact = self.work / f"{shift}.parquet", self.work / f"{shift}-{text}.pt"
        embed = "copt-embed", "--classes", self.data(shift), "--out", artifact
        with FileLock(f"{artifact}.lock"):
            if artifact.exists():
                return artifact
            if text == "described":
                domains = DOMAINS.get(shift, ["real"])
                self.run(
                    "copt-prompts", "generate", "--source=paper", "--out", table, "--domains", *domains, beside=table
                )
                self.run(*embed, "--attributes", table, beside=artifact)
            elif text == "plain":
                self.run(*embed, "--template", "a photo of a <class>", beside=artifact)
            else:
                true = load_embeddings(self.embeddings(shift, "described"))
                vectors = torch.randn(true.embeddings.shape, generator=torch.Generator().manual_seed(0))
                save_embeddings(replace(true, embeddings=vectors), artifact)
        return artifact

    def train(self, data: Path, out: Path, seed: int, *flags: object) -> None:
        settings = [f"--set=runtime.device={self.device}", "--set=report=false", *ON_GPU * (self.device != "cpu")]
        self.run("copt-train", "--data", data, "--out", out, "--resume", "--seed", seed, *settings, *flags, beside=out)

    def correct(self, shift: str, arm: str, seed: int) -> Path:
        """In rounds, each of which asks with the latest model, and trains it on all answers so far."""
        model, out, kind = self.folder(shift, "default", seed), self.folder(shift, arm, seed), ARMS[arm].points
        truth, files = split_of(self.data(shift, "all"), "labelled"), list[Path]()
        for number in range(1, ROUNDS + 1):
            ask, rng = out / f"ask-{number}", np.random.default_rng([seed, number])
            data = with_points(self.data(shift), files, out / "data.yaml", val=False)
            files.append(out / f"points-{number}.csv")
            if kind != "random" and not ask.exists():
                flags = "--points", POINTS_IN_ROUND, "--seed", seed, "--device", self.device, "--out", ask
                self.run("copt-ask", model, "--data", data, *flags, beside=ask)
            rows = asked_points(ask / "points.csv") if ask.exists() else random_points(truth, POINTS_IN_ROUND, rng)
            write_answers(rows, truth, files[-1], 0.1 * (kind == "partly wrong"), rng)
            data = with_points(self.data(shift), files, out / "data.yaml", val=number == ROUNDS)
            self.train(data, out / f"round-{number}", seed, "--init", model)
            model = out / f"round-{number}"
        return model

    def one(self, shift: str, name: str, seed: int, default: Future[None] | None) -> None:
        """`default` is the run that this one corrects, if that is being made too."""
        arm, out = ARMS[name], self.folder(shift, name, seed)
        if (shift, name, seed) in read_results(self.results, recipe()):
            return
        out.parent.mkdir(exist_ok=True)
        if arm.points:
            if default:
                default.result()
            out = self.correct(shift, name, seed)
        elif arm.method == "u-net":
            self.run(sys.executable, HERE / "unet.py", self.data(shift), out, self.device, beside=out)
        else:
            text = ["--embeddings", self.embeddings(shift, arm.text)] if arm.method == "copt" else []
            self.train(self.data(shift, arm.form), out, seed, "--preset=own-data-cpu", "--method", arm.method, *text)
        metrics = json.loads((out / "metrics.json").read_bytes())
        row = {"shift": shift, "arm": name, "seed": seed, "recipe": recipe(), "device": self.device}
        with FileLock(self.work / "results.lock"), self.results.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row | {key: metrics.get(key) for key in KEPT}) + "\n")
        print(f"{shift} {name} {seed}: {metrics['miou']:.1f}", flush=True)
        if name != "default":  # each run takes half a gigabyte
            for path in self.folder(shift, name, seed).rglob("*"):
                if path.suffix in (".pt", ".safetensors"):
                    path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", type=Path)
    parser.add_argument("--shifts", nargs="+", choices=SHIFTS, default=SHIFTS)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--work", type=Path, default=Path("runs/shifts"), help="for checkpoints, logs and data files")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    study = Study(options.repositories.resolve(), options.work.resolve(), options.results, options.device)
    runs: dict[tuple[str, str, int], Future[None]] = {}
    wanted = sorted(
        product(options.arms, options.seeds, options.shifts), key=lambda run: run[1] > 0 and run[0] not in MAIN_ARMS
    )
    with ThreadPoolExecutor(options.jobs) as pool:
        for arm, seed, shift in wanted:
            if seed < ARMS[arm].seeds and shift in ARMS[arm].shifts:
                runs[shift, arm, seed] = pool.submit(study.one, shift, arm, seed, runs.get((shift, "default", seed)))
    if failures := [f"{key}: {run.exception()!r}" for key, run in runs.items() if run.exception()]:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
