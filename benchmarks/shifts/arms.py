"""The study's arms, and the file of their results."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from copt_uda.train import Config, make_config
from copt_uda.train.config.stored import shaping

RESULTS = Path(__file__).with_name("results.jsonl")
INTERVALS = RESULTS.with_name("intervals.jsonl")
SHIFTS = ("carla", "kitti", "dusk", "cells", "aerial", "weeds", "retina")
STREETS = SHIFTS[:3]

Results = dict[tuple[str, str, int], dict[str, Any]]
"""By shift, arm and seed."""


class Arm(NamedTuple):
    form: str = "unlabelled"
    """Of its data: see forms.py."""
    method: str = "copt"
    seeds: int = 1
    shifts: tuple[str, ...] = SHIFTS
    text: Literal["described", "plain", "random"] = "described"
    points: Literal["chosen", "random", "partly wrong"] | None = None
    """How the points are got with which this arm corrects the default's model."""


ARMS = {
    "default": Arm(seeds=2),
    "source-only": Arm(method="source-only", seeds=2),
    "mic": Arm(method="mic", seeds=2),
    "points": Arm(points="chosen", seeds=2),
    "three-labels": Arm("three"),
    "random-points": Arm(points="random", seeds=2),
    "all-labels": Arm("all", "source-only"),
    "u-net": Arm(method="u-net"),
    "wrong-points": Arm(points="partly wrong"),
    "plain-text": Arm(text="plain", seeds=2, shifts=STREETS),
    "random-text": Arm(text="random", seeds=2, shifts=STREETS),
    "fewer-classes": Arm("fewer", shifts=("dusk",)),
}


def recipe() -> str:
    """A checksum of the default settings, so that runs of another recipe are never mixed in."""
    usual, presets = Config().flat(), (make_config(name).flat() for name in ("own-data-cpu", "correction"))
    settings = [sorted(item for item in shaping(asked).items() if item[1] != usual[item[0]]) for asked in presets]
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:8]


def read_results(path: Path = RESULTS, of_recipe: str | None = None) -> Results:
    """The runs of one recipe: by default, that of the file's last line."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []
    return {(r["shift"], r["arm"], r["seed"]): r for r in rows if r["recipe"] == (of_recipe or rows[-1]["recipe"])}
