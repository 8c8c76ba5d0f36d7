"""The study's arms, and the file of their results."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from copt_uda.train import Config, make_config
from copt_uda.train.config.stored import shaping

RESULTS = Path(__file__).with_name("results.jsonl")
SHIFTS = ("retina", "weeds", "aerial", "kitti", "dusk", "carla", "cells")

Results = dict[tuple[str, str, int], dict[str, Any]]
"""By shift, arm and seed."""


class Arm(NamedTuple):
    form: str = "unlabelled"
    """Of its data: see forms.py."""
    flags: str = ""
    seeds: int = 1
    shifts: tuple[str, ...] = SHIFTS


ARMS = {
    "default": Arm(seeds=2),
    "mic": Arm(flags="--method mic", seeds=2),
    "source-only": Arm(flags="--method source-only", seeds=2),
    "three-labels": Arm("three"),
    "all-labels": Arm("all", "--method source-only"),
    "u-net": Arm("plain"),
    "shuffled-text": Arm(flags="--set copt.shuffle_text=true", seeds=2, shifts=("aerial", "kitti", "dusk")),
    "text-masks": Arm("text", shifts=("kitti", "dusk")),
    "fewer-classes": Arm("fewer", shifts=("dusk",)),
}


def recipe() -> str:
    """A checksum of the default settings, so that runs of another recipe are never mixed in."""
    asked, usual = make_config("own-data-cpu").flat(), Config().flat()
    settings = sorted((key, value) for key, value in shaping(asked).items() if value != usual[key])
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:8]


def read_results(path: Path = RESULTS, of_recipe: str | None = None) -> Results:
    """The runs of one recipe: by default, that of the file's last line."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []
    return {(r["shift"], r["arm"], r["seed"]): r for r in rows if r["recipe"] == (of_recipe or rows[-1]["recipe"])}
