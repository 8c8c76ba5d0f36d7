"""The study's arms, and the file of their results."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from copt_uda.train import Config, make_config
from copt_uda.train.config.stored import shaping

RESULTS = Path(__file__).with_name("results.jsonl")
SHIFTS = ("retina", "weeds", "aerial", "kitti", "dusk")
RUINED = "--steps 400 --set teacher.start=0.75"

Results = dict[tuple[str, str, int], dict[str, Any]]
"""By shift, arm and seed."""


class Arm(NamedTuple):
    form: str = "unlabelled"
    """Of its data: see forms.py."""
    flags: str = ""
    seeds: int = 1
    shifts: tuple[str, ...] = SHIFTS


def ruined(settings: str) -> Arm:
    return Arm(flags=" --set ".join([RUINED, *settings.split()]), shifts=("retina",))


ARMS = {
    "default": Arm(seeds=2),
    "source-only": Arm(flags="--method source-only", seeds=2),
    "three-labels": Arm("three"),
    "all-labels": Arm("all", "--method source-only"),
    "u-net": Arm("plain"),
    "0.2.0": Arm("plain", "--set runtime.precision=bfloat16"),
    "ruined-rate": ruined("optimizer.restart=40"),
    "ruined-masking": ruined("masking.weight=50 masking.ratio=0.95"),
    "ruined-teacher": ruined("teacher.decay=0 teacher.threshold=0 masking.weight=100"),
    "shuffled-text": Arm(flags="--set copt.shuffle_text=true", seeds=2, shifts=("aerial", "kitti", "dusk")),
    "text-masks": Arm("text", shifts=("kitti", "dusk")),
    "fewer-classes": Arm("fewer", shifts=("dusk",)),
}


def recipe() -> str:
    """A checksum of the default settings, so that runs of another recipe are never mixed in."""
    asked, usual = make_config("own-data-cpu").flat(), Config().flat()
    settings = sorted((key, value) for key, value in shaping(asked).items() if value != usual[key])
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:8]


def read_results(path: Path = RESULTS) -> Results:
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines() if path.exists() else [])
    current = recipe()
    return {(r["shift"], r["arm"], r["seed"]): r for r in rows if r["recipe"] == current or r["arm"] == "0.2.0"}
