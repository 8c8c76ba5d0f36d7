"""What version 0.2.0 stored opens whole. That version, taken from git's history, writes the files here."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import ok
from samples import TINY, metrics, own_data, results_in_log

from copt_uda import Segmenter, load_embeddings

COMMIT = "7db5c30"
COMMON = "copt-train --data data.yaml --embeddings old.pt --steps 4 --set log_every=1 --set report=false"
COMMON += " --set copt.centred=false"  # 0.2.0 had no centred loss for a batch with two classes
RUNS = {
    "mit": f"{COMMON} {TINY}",
    "dinov2": f"{COMMON} --set data.crop=42 --set model.freeze_blocks=10",
}
WRITE = """
import shlex, shutil, signal, sys
from contextlib import suppress
import numpy, torch
from copt_uda import Segmenter
from copt_uda.embeddings import Embeddings, save_embeddings
from copt_uda.prompt_gen.cli import main as prompts
from copt_uda.train.commands.train import main as train
from copt_uda.train.step import AdaptationStep

def call(main, line):
    sys.argv = shlex.split(line)
    with suppress(SystemExit):
        main()

def stopping(self, step, batch, once=AdaptationStep.__call__):
    if step == 1:
        signal.raise_signal(signal.SIGTERM)
    return once(self, step, batch)

AdaptationStep.__call__ = stopping
call(prompts, "copt-prompts generate --domains day night --source paper")
save_embeddings(Embeddings(torch.arange(24.0).view(3, 8).sin(), ("road", "car", "person")), "old.pt")
for name, line in RUNS.items():
    call(train, f"{line} --out {name}")
    shutil.copytree(name, f"{name}-unfinished")
    call(train, f"{line} --out {name} --resume")
    model = Segmenter.load(name)
    with torch.no_grad():
        logits = torch.cat(list(model.logit_bands(model.network_input(model.read("night/0.png")))), 2)
    numpy.save(f"{name}.npy", logits.softmax(1)[0].numpy())
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip(f"commit {COMMIT} is not in this checkout's history")
    code, folder = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("stored")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")
    for stage, name in {"train": "train", "prompt_gen": "prompt_gen", "data/attributes": "paper"}.items():
        (code / stage).rename(code / "copt_uda" / name)
    with chdir(folder):
        own_data()
        environment = os.environ | {"PYTHONPATH": str(code), "COPT_CACHE": str(folder / ".cache")}
        subprocess.run([sys.executable, "-c", f"RUNS = {RUNS}{WRITE}"], env=environment, check=True)
    yield folder
    shutil.rmtree(folder)


def test_released_files_open_and_its_runs_go_on_as_they_began(stored, monkeypatch):
    monkeypatch.chdir(stored)
    assert "night-time (source: paper)" in ok("copt-prompts show").out
    assert load_embeddings("old.pt").embeddings.equal(torch.arange(24.0).view(3, 8).sin())
    assert len(json.loads(ok("copt-compare mit dinov2 --json").out)["groups"]) == 2

    # Its own command resumes a run, though the preset has changed since; and its config repeats it.
    ok(f"{RUNS['dinov2']} --out dinov2-unfinished --resume")
    ok("copt-train --resume --out mit-unfinished")
    ok("copt-train --config mit/config.yaml --out mit-again")
    for run in ("dinov2-unfinished", "mit-unfinished", "mit-again"):
        old = run.partition("-")[0]
        for ours, theirs in zip(results_in_log(run), results_in_log(old), strict=True):
            assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5), run
    for old in RUNS:
        np.testing.assert_allclose(Segmenter.load(old).probabilities("night/0.png"), np.load(f"{old}.npy"), atol=1e-5)
        assert json.loads(ok("copt-eval --json", old).out)["iou"] == pytest.approx(metrics(old)["iou"], abs=0.1)
