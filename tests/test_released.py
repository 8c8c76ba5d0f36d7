"""What the releases stored opens whole, and their runs go on as they began. `released/write.py` made the files."""

import io
import json
import lzma
import shutil
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from commands import ok
from released.narrow import narrow_encoders
from samples import metrics, results_in_log

from copt_uda import Segmenter, load_embeddings
from copt_uda.models.encoders import outline
from copt_uda.train import make_config

ARCHIVES = {path.name.removesuffix(".tar.xz"): path for path in Path(__file__).with_name("released").glob("*.tar.xz")}


@cache
def decompressed(version):
    return lzma.decompress(ARCHIVES[version].read_bytes())


def open_archive(version):
    return tarfile.open(fileobj=io.BytesIO(decompressed(version)))


def contents(version):
    """The folder that the release wrote in, and each run's command and the step at which it was stopped."""
    with open_archive(version) as archive:
        return json.load(archive.extractfile("./runs.json"))


CONTENTS = {version: contents(version) for version in ("0.2.0", "0.3.0", *sorted(ARCHIVES))}
RUNS = [(version, run) for version in CONTENTS for run in CONTENTS[version]["runs"]]
every_run = pytest.mark.parametrize(("version", "run"), RUNS)


@pytest.fixture(autouse=True)
def _stored(version, _own_folders):
    with open_archive(version) as archive:
        archive.extractall(filter="data")
    for config in Path().glob("*/config.yaml"):  # it names its inputs by their whole paths
        config.write_text(config.read_text().replace(CONTENTS[version]["folder"], str(Path.cwd())))
    outline.cache_clear()
    with narrow_encoders():
        yield
    outline.cache_clear()


def probabilities(run):
    return Segmenter.load(run, "cpu").probabilities("night/0.png")[:, ::4, ::4]


def assert_same_run(ours, theirs):
    """Every figure that the release logged, its verdict, and its model."""
    for our_row, their_row in zip(results_in_log(ours), results_in_log(theirs), strict=True):
        assert our_row == pytest.approx(their_row, rel=1e-3, abs=1e-5, nan_ok=True)
    assert metrics(ours)["kept"] == metrics(theirs).get("kept", "adapted")
    assert metrics(ours)["iou"] == pytest.approx(metrics(theirs)["iou"], abs=0.1)
    np.testing.assert_allclose(probabilities(ours), np.load(f"{theirs}.npy"), atol=1e-3)


@pytest.mark.parametrize("version", CONTENTS)
def test_its_table_embeddings_and_metrics_open(version):
    assert "night-time (source: paper)" in ok("copt-prompts show").out
    artifact = load_embeddings("artifacts/v1.pt")
    assert (artifact.classes, artifact.domains) == (("road", "car", "person"), ("day-time", "night-time"))
    assert np.array_equal(artifact.embeddings, np.load("embedded.npy"))
    assert "all-MiniLM-L6-v2" in ok("copt-embed show").out
    assert len(json.loads(ok("copt-compare --json", *list(CONTENTS[version]["runs"])[-2:]).out)["groups"]) == 2


@every_run
def test_its_model_predicts_and_scores_the_same(version, run):
    np.testing.assert_allclose(probabilities(run), np.load(f"{run}.npy"), atol=1e-5)
    assert json.loads(ok("copt-eval --json", run).out)["iou"] == pytest.approx(metrics(run)["iou"], abs=0.1)


@every_run
@pytest.mark.parametrize("by", ["folder", "command"])
def test_its_unfinished_run_resumes_to_the_same_end(version, run, by):
    """The command that began the run resumes it, even if its preset has changed since."""
    command, stop = CONTENTS[version]["runs"][run]
    result = ok(f"{command if by == 'command' else 'copt-train'} --resume --out {run}-unfinished")
    assert f"from step {stop} to" in result.out
    assert_same_run(f"{run}-unfinished", run)


@pytest.mark.parametrize(("version", "run"), [pair for pair in RUNS if pair != ("0.2.0", "dinov2")])
def test_its_config_repeats_the_run(version, run):
    """But for 0.2.0's own DINOv2, which drew other random weights than timm's does."""
    ok(f"copt-train --config {run}/config.yaml --out again")
    assert_same_run("again", run)


@pytest.mark.parametrize("version", ["0.3.0"])
def test_its_command_finds_its_unfinished_run_in_the_default_folder(version):
    command, stop = CONTENTS[version]["runs"]["paper"]
    began = make_config(file="paper-unfinished/config.yaml")
    shutil.copytree("paper-unfinished", f"runs/data-{began.method}")
    assert f"from step {stop} to" in ok(f"{command} --resume").out
