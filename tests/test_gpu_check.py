"""The GPU check keeps to its time, says how far it got, and asks the commands for what they can do."""

import json
import subprocess
import sys
import time
from pathlib import Path

import gpu_check
import gpu_folder
import gpu_inputs
import psutil
import pytest
from commands import ok
from gpu_report import Report

PARENT_OF_A_SLEEPER = """
import pathlib, subprocess, time
child = subprocess.Popen(["sleep", "60"], start_new_session=True)
print(child.pid, flush=True)
time.sleep(0.3)
pathlib.Path("checkpoint").touch()
child.wait()
"""


def python(code, **options):
    return lambda part: part.run(sys.executable, "-S", "-c", code, **options)


def saved():
    return json.loads(Path("report.json").read_text())


def test_the_report_tells_how_each_part_ended_and_is_written_while_one_runs():
    report = Report(Path("report.json"), 60)
    assert not report.attempt("fails", python("raise SystemExit('no ' + 'luck')"), 60)
    assert not report.attempt("hangs", python("import time; time.sleep(60)"), 0.2)
    assert not report.attempt("ends-unkilled", python("pass", kill_at=Path("never")), 60)
    assert report.attempt("copies", python("import os, time; time.sleep(0.3); os.link('report.json', 'then')"), 60)
    assert [entry["result"] for entry in saved().values()] == ["failed", "out of time", "failed", "passed"]
    assert "no luck" in saved()["fails"]["output"]
    assert json.loads(Path("then").read_text())["copies"]["result"] == "cut off"


def test_a_killed_command_leaves_no_process():
    assert Report(Path("report.json"), 60).attempt("kill", python(PARENT_OF_A_SLEEPER, kill_at=Path("checkpoint")), 60)
    sleeper = int(saved()["kill"]["output"].split()[-1])
    time.sleep(0.2)
    assert not psutil.pid_exists(sleeper) or psutil.Process(sleeper).status() == psutil.STATUS_ZOMBIE


def test_no_part_starts_once_the_time_is_up():
    assert not Report(Path("report.json"), 0).attempt("late", python("open('ran', 'w')"), 60)
    assert not Path("ran").exists()


@pytest.mark.parametrize("preset", gpu_check.DATA)
def test_the_made_up_inputs_train(preset):
    gpu_inputs.write_inputs(shrink=16)
    quicker = gpu_check.sets("model.encoder=test_efficientnet_ln", "data.crop=64", "report=false")
    ok("copt-train", *gpu_check.training_arguments("run", preset, on_cpu=True), *quicker)
    assert gpu_check.run_figures("run")["loss"] > 0


def test_the_copied_scripts_run_by_themselves():
    gpu_folder.copy_files(Path("folder"))
    Path("folder/wheels").mkdir()
    assert all(any(Path("folder").glob(pattern)) for pattern in gpu_folder.COPIED)
    result = subprocess.run(["env", f"PYTHON={sys.executable}", "folder/benchmarks/gpu.sh", "x"], capture_output=True)
    assert result.returncode == 2 and b"There is no part x. All: own-data-gpu, gta2cs" in result.stderr
