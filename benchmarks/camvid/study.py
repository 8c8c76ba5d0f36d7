"""What each part of the method adds on CamVid, day to dusk: python benchmarks/camvid/study.py [--data FOLDER]

Eight arms of the `camvid-day2dusk` preset, three seeds each, one thread a run. A finished run's settings and
scores go to `results/<arm>-<seed>/`, which `copt-compare` reads. Runs found there are skipped and interrupted
ones resume, so the same command continues the study. To begin anew, name a new --results and --runs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import yaml

from copt_uda.io.files import write_text
from copt_uda.io.yaml_file import as_yaml
from copt_uda.train import make_config
from copt_uda.train.planning.layers import parse_assignments
from copt_uda.train.records.folder import RunFolder

PRESET = "camvid-day2dusk"
ARMS = {
    "copt": ["method=copt", "copt.centred=false"],
    "centred": ["method=copt", "copt.centred=true"],
    "mic": ["method=mic"],
    "dacs": ["method=dacs"],
    "source-only": ["method=source-only"],
    "colour": ["method=source-only", "colour.source=true"],
    "dusk-labels": ["method=source-only", "data.source=camvid/dusk-train"],
}
TEXT_ARMS = ("copt", "centred")
"""The better of these runs once more, with shuffled text."""


@dataclass
class Study:
    data: Path
    runs: Path
    results: Path
    seeds: range
    settings: list[str]

    @property
    def embeddings(self) -> Path:
        return self.runs / "camvid.pt"

    def embed(self) -> None:
        table = self.runs / "attributes.parquet"
        if not self.embeddings.exists():
            if not table.exists():
                command("copt-prompts generate --domains day-time night-time --source paper --out", table)
            command("copt-embed --classes camvid --attributes", table, "--out", self.embeddings)

    def score(self, arm: str, settings: list[str], seed: int) -> float:
        run, kept = (RunFolder(folder / f"{arm}-{seed}") for folder in (self.runs, self.results))
        assignments = [f"seed={seed}", "validate_every=1000000", "report=false", *settings, *self.settings]
        if not kept.metrics.exists():
            places = ["--data", self.data, "--embeddings", self.embeddings, "--out", run.path]
            command(f"copt-train --preset {PRESET} --resume", *places, *(f"--set={a}" for a in assignments))
            keep(run, kept)
        elif keys := kept.differences(make_config(PRESET, settings=parse_assignments(assignments))):
            sys.exit(f"{kept.path} was made with another {', '.join(keys)}. Name a new --results and --runs.")
        miou: float = json.loads(kept.metrics.read_bytes())["miou"]
        print(f"{kept.path.name}: {miou:.1f}", flush=True)
        return miou

    def run(self, jobs: int) -> None:
        pool = ThreadPoolExecutor(jobs)

        def start(arm: str, settings: list[str]) -> list[Future[float]]:
            return [pool.submit(self.score, arm, settings, seed) for seed in self.seeds]

        try:
            scores = {arm: start(arm, ARMS[arm]) for arm in ARMS}
            better = max(TEXT_ARMS, key=lambda arm: mean(score.result() for score in scores[arm]))
            scores["shuffled"] = start(f"{better}-shuffled", [*ARMS[better], "copt.shuffle_text=true"])
            for score in (score for arm in scores.values() for score in arm):
                score.result()
        finally:
            pool.shutdown(cancel_futures=True)


def keep(run: RunFolder, kept: RunFolder) -> None:
    """Copy a run's settings, less the paths of this machine, and then its scores."""
    config = yaml.safe_load(run.config.read_bytes())
    del config["embeddings"], config["data"]["root"]
    kept.path.mkdir(parents=True, exist_ok=True)
    write_text(kept.config, as_yaml(config))
    write_text(kept.metrics, run.metrics.read_text(encoding="utf-8"))


def command(line: str, *more: str | Path) -> None:
    name, *words = line.split()
    program = shutil.which(name, path=Path(sys.executable).parent) or name
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([program, *words, *more], env=one_thread, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{name} failed: {done.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder that holds camvid/")
    parser.add_argument("--runs", type=Path, default=Path("runs/camvid-study"), help="for checkpoints and logs")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every run")
    options = parser.parse_args()
    study = Study(options.data, options.runs, options.results, range(options.seeds), options.set)
    study.embed()
    study.run(options.jobs)
    print(f"Finished. See: copt-compare {options.results}")


if __name__ == "__main__":
    main()
