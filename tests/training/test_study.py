"""The CamVid study's scripts, on made-up frames, and the figures published from its results."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from camvid import study
from commands import ok
from samples import SMALL_MODEL, artifact, metrics, save, scene

from copt_uda.classes import CAMVID
from copt_uda.train import make_config
from copt_uda.train.records.folder import RunFolder

ROOT = Path(__file__).parents[2]
SMALL = SMALL_MODEL | {"model.encoder": "test_resnet", "steps": 2, "data.crop": 32, "data.size": "64x48"}
SETTINGS = [f"{key}={value}" for key, value in SMALL.items()]


@pytest.fixture
def _frames():
    for seed, name in enumerate(["train/0006R0_1", "train/0001TP_1", "train/0001TP_2", "test/0001TP_3"]):
        image, rows = scene(seed, classes=11)
        save(f"data/camvid/{name}.png", image)
        save(f"data/camvid/{name.replace('/', 'annot/')}.png", rows)


@pytest.mark.usefixtures("_frames")
def test_the_study_runs_every_arm_once_and_shuffles_the_better_text_arm(monkeypatch):
    calls = []
    monkeypatch.setattr(study, "command", lambda *words: calls.append(ok(*words)))
    Path("runs").mkdir()
    artifact("runs/camvid.pt", CAMVID.names)
    small = study.Study(Path("data"), Path("runs"), Path("results"), range(1), SETTINGS)
    small.run(jobs=1)
    assert len(calls) == len(json.loads(ok("copt-compare results --json").out)["groups"]) == 8
    assert str(Path.cwd()) not in "".join(path.read_text() for path in Path("results").glob("*/*"))

    for better, centred in (("copt", "false"), ("centred", "true")):
        for arm in study.TEXT_ARMS:
            Path(f"results/{arm}-0/metrics.json").write_text(json.dumps({"miou": 1 + (arm == better)}))
        small.run(jobs=1)
        assert f"centred: {centred}, shuffle_text: true" in Path(f"results/{better}-shuffled-0/config.yaml").read_text()
    assert len(calls) == 9

    small.settings = [*SETTINGS, "steps=3"]
    with pytest.raises(SystemExit, match="made with another steps"):
        small.run(jobs=1)


@pytest.mark.usefixtures("_frames")
def test_a_trial_scores_as_a_run_does_without_the_validation_frames():
    Path("data/camvid/test").rename("elsewhere")
    flags = [f"--set={setting}" for setting in SETTINGS]
    script = [sys.executable, ROOT / "benchmarks/camvid/trial.py", "--every", "1"]
    printed = subprocess.run([*script, *flags], capture_output=True, text=True, check=True).stdout
    ok("copt-train --preset camvid-day2dusk --method mic --set data.val=camvid/dusk-train --out run", *flags)
    assert "Step 2: " in printed and f"mIoU as trained: {metrics('run')['miou']:.1f}\n" in printed


def test_the_published_table_is_that_of_the_kept_results_and_they_are_the_presets():
    results = ROOT / "benchmarks/camvid/results"
    assert ok("copt-compare", results).out in (ROOT / "docs/results.md").read_text(encoding="utf-8")
    assert len(list(results.iterdir())) == 24
    assert RunFolder(results / "copt-0").differences(make_config(study.PRESET)) == []
