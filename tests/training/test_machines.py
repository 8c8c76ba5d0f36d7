"""What a GPU, several of them or Windows would meet, as far as a CPU can show it."""

import io
import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import yaml
from commands import ok, refused, start
from samples import DATA_FILE, TRAIN, class_set, log_rows, own_data, random_model
from workload import make_batch, make_plan, make_step

from copt_uda import UserError
from copt_uda.classes import CITYSCAPES
from copt_uda.train import make_config, train
from copt_uda.train.method import processes
from copt_uda.train.method.assemble import build_step
from copt_uda.train.method.step import AdaptationStep
from copt_uda.train.planning import device as device_rules
from copt_uda.train.records.folder import RunFolder


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()


def stop_after_one_step(command, monkeypatch):
    step_once = AdaptationStep.__call__
    with monkeypatch.context() as patch:
        patch.setattr(AdaptationStep, "__call__", lambda *a: signal.raise_signal(signal.SIGTERM) or step_once(*a))
        return refused(command)


@pytest.mark.parametrize("fails", [False, True])
def test_a_process_that_fails_does_not_wait_for_the_others(fails, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(processes, "dist", distributed := Mock())
    with pytest.raises(ZeroDivisionError) if fails else nullcontext(), processes.join_processes("cpu"):
        1 / (not fails)
    assert distributed.destroy_process_group.called != fails


def test_several_gpus_without_nccl_are_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(processes, "pick_device", lambda *_, **__: torch.device("cuda"))
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    with pytest.raises(UserError, match="on one GPU"), processes.join_processes("auto"):
        pass


def test_each_phase_captures_a_graph_and_the_last_is_freed_before_the_processes_part(monkeypatch):
    events = Mock()
    for name in ("Stream", "current_stream", "CUDAGraph"):
        monkeypatch.setattr(torch.cuda, name, getattr(events, name))
    for name in ("stream", "graph"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name, **__: nullcontext(getattr(events, name)()))
    monkeypatch.setattr("copt_uda.train.planning.rules.fitted", lambda plan, *_: plan)

    class Joined(nullcontext):
        def __exit__(self, *_):
            events.parted()

    monkeypatch.setattr(
        "copt_uda.train.launch.join_processes", lambda _: Joined(processes.Processes(torch.device("cpu")))
    )
    ok(f"{TRAIN} --steps 10 --set teacher.start=0.5 --set runtime.cuda_graph=true")
    names = [name.rpartition(".")[2] for name, *_ in events.mock_calls]
    expected = [*["reset", "graph", "replay", "replay"] * 2, "reset", "parted"]
    assert [name for name in names if name in expected] == expected


def test_cudnns_attention_is_off_during_the_step_only():
    step, seen = make_step(torch.device("cpu"), {"model.encoder": "test_vit", "data.crop": 32}, "own-data-gpu"), []
    step.student.register_forward_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))
    step(0, make_batch(step, 0))
    assert seen == [False] and torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
def test_a_new_class_joins_a_model_that_is_on_another_device():
    init, elsewhere = random_model(classes=class_set((0, 1, 7)), encoder="mit-b0"), torch.device("meta")
    plan = make_plan(elsewhere, {"model.encoder": "mit-b0", "model.head_width": 8, "method": "mic"}, "gta2cs-512")
    classifier = build_step(plan, CITYSCAPES, None, elsewhere, init=init).student.head.classifier
    assert classifier.weight.is_meta and len(classifier.weight) == 19


@pytest.mark.parametrize("flags", ["", "--set runtime.precision=float16 --set runtime.cuda_graph=false"])
def test_a_run_resumes_in_the_precision_of_its_new_machine(flags, monkeypatch):
    monkeypatch.setattr(device_rules, "has_bfloat16", lambda _: True)
    stop_after_one_step(f"{TRAIN} --set model.encoder=test_vit --steps 3 --out run", monkeypatch)
    assert yaml.safe_load(Path("run/config.yaml").read_text())["runtime"]["precision"] == "bfloat16"
    checkpoint = torch.load("run/last.pt", weights_only=True)
    checkpoint["inputs"]["config"]["runtime"]["cuda_graph"] = True
    torch.save(checkpoint, "run/last.pt")
    monkeypatch.setattr(device_rules, "has_bfloat16", lambda _: False)
    assert (
        f"on cpu ({'float16' if flags else 'float32'}), from step 1" in ok(f"copt-train --resume --out run {flags}").out
    )


@pytest.mark.parametrize("closed_at", [4, None])
def test_a_log_that_a_spreadsheet_locks_catches_up(closed_at, monkeypatch):
    step_once, locked = AdaptationStep.__call__, Mock(side_effect=PermissionError(13, "Permission denied"))
    with monkeypatch.context() as spreadsheet:

        def opening_and_closing(self, step, batch):
            for name in ("append_log", "write_log") if step == 2 else ():
                spreadsheet.setattr(RunFolder, name, locked)
            if step == closed_at:
                spreadsheet.undo()
            return step_once(self, step, batch)

        monkeypatch.setattr(AdaptationStep, "__call__", opening_and_closing)
        said = ok(f"{TRAIN} --steps 6 --set log_every=1 --out run").err
    assert said.count("log.csv is locked") == 1 and ("still locked" in said) == (not closed_at)
    assert [row["step"] for row in log_rows("run")] == ([1, 2, 3, 4, 5, 6] if closed_at else [1, 2])


def test_output_to_a_file_in_a_windows_code_page(monkeypatch):
    Path("data.yaml").write_text(DATA_FILE.replace("person", "歩行者"), encoding="utf-8")
    process = start(
        "copt-data check --data data.yaml", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, errors="replace"
    )
    assert r"\u6b69" in process.communicate()[0] and process.returncode == 0

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(file := io.BytesIO(), "cp1252"))
    settings = {"model.encoder": "test_vit", "model.weights": "random", "data.crop": 32}
    train(make_config(data="data.yaml", method="mic", steps=1, report=False, settings=settings), "run")
    assert rb"\u6b69" in file.getvalue()


@pytest.mark.parametrize(("platform", "expected"), [("linux", "--out 'my run'"), ("win32", '--out "my run"')])
def test_suggested_commands_are_quoted_for_the_systems_shell(platform, expected, monkeypatch):
    monkeypatch.setattr("copt_uda.cli.sys", Mock(wraps=sys, platform=platform, stdout=sys.stdout, stderr=sys.stderr))
    assert expected in stop_after_one_step(f"{TRAIN} --steps 3 --out 'my run'", monkeypatch)
