"""A run that is stopped, in any way, ends as one that was left alone."""

import os
import pty
import random
import resource
import signal
import time
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from commands import call, ok, refused, start
from samples import DATA_FILE, MIT, TRAIN, artifact, metrics, model_bytes, own_data, results_in_log, save, scene

from copt_uda.train.method.step import AdaptationStep

RUN = f"{TRAIN} --steps 12 --set log_every=2 --set checkpoint_every=3 --set validate_every=6"
KILLS = int(os.environ.get("COPT_TEST_KILLS", 2))


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()


@pytest.fixture
def stopped(monkeypatch):
    """Run a command, with a signal to this process during a step."""
    step_once = AdaptationStep.__call__

    def run(command, at, number=signal.SIGINT):
        def signalling(self, step, batch):
            if step == at - 1:
                signal.raise_signal(number)
            return step_once(self, step, batch)

        with monkeypatch.context() as patches:
            patches.setattr(AdaptationStep, "__call__", signalling)
            assert f"saved at step {at}" in refused(command)

    return run


def assert_as_if_left_alone(run, command=RUN):
    ok(f"{command} --out alone")
    assert model_bytes(run) == model_bytes("alone") and results_in_log(run) == results_in_log("alone")
    assert metrics(run) | {"seconds": 0} == metrics("alone") | {"seconds": 0}


@pytest.mark.parametrize(
    "model",
    [MIT, "--set model.encoder=test_vit --set model.freeze_blocks=4"],
    ids=["stochastic-depth", "frozen-blocks"],
)
def test_signals_save_the_run_and_harmless_settings_may_change(stopped, model):
    stopped(f"{RUN} {model} --out run", 5)
    stopped("copt-train --resume --out run --set runtime.workers=0 --set checkpoint_every=100", 7, signal.SIGTERM)
    ok(f"{RUN} {model} --out run --resume --set runtime.workers=3 --set runtime.activation_checkpointing=true")
    assert_as_if_left_alone("run", f"{RUN} {model}")


@pytest.mark.parametrize("closed", ["pipe", "terminal"])
def test_a_closed_pipe_or_terminal_saves_the_run(closed):
    ours, theirs = os.pipe() if closed == "pipe" else pty.openpty()

    def in_a_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
        os.login_tty(theirs)

    controlling = {"preexec_fn": in_a_terminal} if closed == "terminal" else {}
    process = start(f"{TRAIN} --steps 300 --set log_every=1 --out run", stdout=theirs, **controlling)
    os.close(theirs)
    shown = b""
    while b"loss" not in shown:
        shown += os.read(ours, 4096)
    os.close(ours)
    assert process.wait() > 0
    assert 0 < torch.load("run/last.pt", weights_only=True)["step"] < 300


def test_under_nohup_a_closed_terminal_changes_nothing(monkeypatch):
    step_once, earlier = AdaptationStep.__call__, signal.signal(signal.SIGHUP, signal.SIG_IGN)
    monkeypatch.setattr(AdaptationStep, "__call__", lambda *a: signal.raise_signal(signal.SIGHUP) or step_once(*a))
    try:
        assert "Finished" in ok(f"{TRAIN} --steps 2").out
    finally:
        signal.signal(signal.SIGHUP, earlier)


def test_sigkill_at_random_moments():
    """COPT_TEST_KILLS=20 gives the long form."""
    rng, command = random.Random(0), f"{RUN} --steps {6 * KILLS + 6}"
    for kill in range(KILLS):
        process = start(f"{command} --out run --resume --set runtime.workers={kill % 4}")
        assert any(line.startswith("Images:") for line in process.stdout), "it did not resume"
        if kill == 0:
            assert "Another run is training" in refused(f"{command} --out run --resume")
        time.sleep(rng.uniform(0, 0.9))
        while kill % 2 and not list(Path("run").glob(".last.pt.*")) and process.poll() is None:
            time.sleep(0.002)  # until it is in the middle of a save
        process.kill()
        process.communicate()
    ok(f"{command} --out run --resume")
    assert not list(Path("run").glob(".*.partial"))
    assert_as_if_left_alone("run", command)


def test_a_failed_write_keeps_the_previous_checkpoint(stopped):
    stopped(f"{RUN} --out run", 4)
    before, limits = Path("run/last.pt").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        result = call("copt-train --resume --out run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "last.pt could not be written" in result.err and "File too large" in result.err
    assert Path("run/last.pt").read_bytes() == before


@pytest.mark.parametrize("folder", ["night", "val/images"])
def test_a_file_that_breaks_saves_the_run_and_may_be_repaired(folder):
    path = Path(folder, "2.png")
    whole = path.read_bytes()
    path.write_bytes(whole[:200])
    message = refused(f"{RUN} --out run")
    assert f"{path} cannot be read" in message and "--resume" in message
    path.write_bytes(whole)
    ok(f"{RUN} --out run --resume")
    assert_as_if_left_alone("run")


def test_changes_to_the_result_are_refused_and_shown(stopped):
    stopped(f"{RUN} --out run", 2)
    before = Path("run/last.pt").read_bytes(), Path("run/config.yaml").read_bytes()
    artifact("other.pt", seed=1)
    save("night/new.png", scene(5)[0])
    Path("data.yaml").write_text(DATA_FILE.replace("7: person", "7: person, 9: car"))
    message = refused(f"{RUN} --out run --resume --steps 13 --set teacher.decay=0.5 --embeddings other.pt")
    for difference in (
        "steps: was 12, now 13",
        "teacher.decay: was 0.9, now 0.5",
        "target images added: new.png",
        "other.pt",
        "label values",
    ):
        assert difference in message
    assert before == (Path("run/last.pt").read_bytes(), Path("run/config.yaml").read_bytes())


def test_other_labels_or_another_flip_are_refused(stopped):
    stopped(f"{RUN} --out run", 2)
    Path("data.yaml").write_text(f"{DATA_FILE}flip: false")
    save("day/masks/1.png", np.array([1, 0, 7], np.uint8)[scene(10)[1]])
    message = refused("copt-train --resume --out run")
    assert "source images with other labels: 1.png" in message and "flip: was True, now False" in message


def test_moved_inputs_resume_but_other_images_of_the_same_names_do_not(stopped):
    command = f"{RUN} --set data.margins=[2,2,2,2]"
    stopped(command, 2)
    stopped(f"{command} --seed 1", 1)
    stopped(f"{command} --resume", 4)
    for i in range(3):
        save(f"fog/{i}.png", scene(i)[0] // 8)
    Path("fog.yaml").write_text(DATA_FILE.replace("night", "fog"))
    assert "target images replaced" in refused("copt-train --resume --out runs/data-copt --data fog.yaml")
    Path("text.pt").unlink()
    ok("copt-train --resume --out runs/data-copt --data", Path("data.yaml").rename("moved.yaml"))


def test_without_out_only_a_run_with_the_same_settings_is_resumed(stopped):
    stopped(RUN, 2)
    stopped(f"{RUN} --set teacher.decay=0.5", 2)
    assert "into runs/data-copt\n" in ok(f"{RUN} --resume").out
    assert "from step 2 to 12, into runs/data-copt-2\n" in ok(f"{RUN} --resume --set teacher.decay=0.5").out
    other = ok(f"{RUN} --resume --steps 1")
    assert "from step 0 to 1, into runs/data-copt-3\n" in other.out and "other settings" in other.err


def test_without_out_a_run_on_other_embeddings_is_not_taken(stopped):
    artifact("other.pt", seed=1)
    stopped(RUN, 11)
    stopped(f"{RUN} --embeddings other.pt", 1)
    Path("data.yaml").write_text(DATA_FILE[: DATA_FILE.index("val:")])  # which may change
    assert "from step 11 to 12, into runs/data-copt\n" in ok(f"{RUN} --resume --set report=true").out


def test_a_damaged_or_newer_checkpoint_is_refused(stopped):
    stopped(f"{RUN} --out run", 1)
    content, whole = torch.load("run/last.pt", weights_only=True), Path("run/last.pt").read_bytes()
    largest = max(ZipFile("run/last.pt").infolist(), key=lambda entry: entry.file_size * ("/data/" in entry.filename))
    middle = largest.header_offset + largest.file_size // 2
    Path("run/last.pt").write_bytes(whole[:middle] + bytes(4096) + whole[middle + 4096 :])
    assert "is damaged" in refused("copt-train --resume --out run")
    torch.save(content | {"format_version": 99}, "run/last.pt")
    assert "Upgrade copt-uda" in refused("copt-train --resume --out run")
    Path("run/last.pt").write_bytes(Path("run/last.pt").read_bytes()[:9000])
    assert "cut short" in refused("copt-train --resume --out run")
