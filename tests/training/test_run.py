"""`copt-train`: what a run writes, and what it refuses."""

import json
import os
import pty
import socket
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import yaml
from commands import call, ok, refused, start
from downloads import build
from samples import (
    DATA_FILE,
    MIT,
    TINY,
    TRAIN,
    artifact,
    class_set,
    files_below,
    log_rows,
    metrics,
    model_bytes,
    own_data,
    random_model,
    save,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from copt_uda import UserError
from copt_uda.embeddings import Embeddings, save_embeddings
from copt_uda.inference.model_file import load_model
from copt_uda.progress import Progress
from copt_uda.train import make_config, train
from copt_uda.train.method.step import AdaptationStep


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()


def test_a_run_writes_its_folder_and_its_config_repeats_it():
    result = ok(f"{TRAIN} --steps 5 --set log_every=2 --set validate_every=3")
    run = Path("runs/data-copt")
    assert "Step 4/5" in result.out and " left" in result.out and "\x1b" not in result.text
    assert result.out.count("mIoU") == 2 and "person" in result.out
    rows = log_rows(run)
    assert [row["step"] for row in rows] == [2, 4, 5] and np.isfinite([list(row.values()) for row in rows]).all()
    assert {"loss/copt", "data_wait", "memory_gb", "confident", "share/person"} <= rows[0].keys()
    assert [event.step for event in EventAccumulator(str(run)).Reload().Scalars("miou")] == [3, 5]
    assert metrics(run)["miou"] == pytest.approx(np.mean(list(metrics(run)["iou"].values())))
    assert json.loads(ok("copt-eval --json", run).out)["iou"] == metrics(run)["iou"]
    assert torch.load(run / "last.pt", weights_only=True)["copt"]["bank"].any()

    ok("copt-train --config", run / "config.yaml")
    assert model_bytes("runs/data-copt-2") == model_bytes(run)
    ok("copt-train --seed 1 --config", run / "config.yaml")
    assert model_bytes("runs/data-copt-3") != model_bytes(run)


def test_the_feature_distance_is_zero_only_where_no_position_is_filled_enough():
    rows = np.ones((48, 64), np.uint8)
    rows[::8] = 0  # the car fills seven eighths of every position
    for i in range(3):
        save(f"day/masks/{i}.png", rows)
    for share in (0.75, 1):
        ok(f"{TRAIN} --steps 3 --out {share} --set feature_distance.min_share={share}")
    assert log_rows("0.75")[0]["loss/feature_distance"] > 0 == log_rows("1")[0]["loss/feature_distance"]


def test_control_codes_in_names_never_reach_the_terminal():
    Path("data.yaml").write_text(DATA_FILE.replace("7: person", '7: "per\\e[2Json", 8: "\\e]0;x\\abus"'))
    commands = (f"{TRAIN} --out run", f"{TRAIN} --method mic --steps 1 --out run", "copt-eval run")
    for command in (*commands, "copt-data check --data data.yaml"):
        text = call(command).text
        assert r"per\x1b[2Json" in text and not {"\x1b", "\a"} & set(text)


def test_only_the_geometry_that_is_set_changes():
    random_model(classes=class_set((0, 1, 7)), size=(96, 64), window=48)
    random_model("larger.safetensors", classes=class_set((0, 1, 7)), size=(128, 96), window=48)
    command = "copt-eval --data data.yaml --json"
    assert ok(f"{command} model.safetensors --set data.size=128x96").out == ok(f"{command} larger.safetensors").out
    assert ok(f"{command} model.safetensors --set data.crop=48").out == ok(f"{command} model.safetensors").out


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    process = start(f"{TRAIN} {MIT} --steps 8", stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # how a terminal ends
        while True:
            shown += os.read(ours, 4096)
    assert process.wait() == 0 and "━" in shown.decode() and b"left" in shown


@pytest.mark.parametrize("spoil", ["loss", "weights"])
def test_a_non_finite_run_stops_and_keeps_its_last_good_checkpoint(spoil, monkeypatch):
    step_once = AdaptationStep.__call__

    def spoiled(self, step, batch):
        if step == 3 and spoil == "loss":
            self.student.head.classifier.bias.data.fill_(torch.nan)
        outcome = step_once(self, step, batch)
        if step == 3:
            self.student.head.classifier.bias.data.fill_(torch.nan)
        return outcome

    monkeypatch.setattr(AdaptationStep, "__call__", spoiled)
    assert "last good one, from step 2" in refused(f"{TRAIN} --steps 9 --set checkpoint_every=2 --out run")
    saved = torch.load("run/last.pt", weights_only=True)
    assert saved["step"] == 2 and all(tensor.isfinite().all() for tensor in saved["student"].values())


def test_the_time_left_follows_the_latest_steps(monkeypatch):
    monkeypatch.setattr("copt_uda.progress.time", Mock(monotonic=Mock(side_effect=[0, 1, 11])))
    progress, lines = Progress("Step", 5), []
    for _ in range(2):
        progress.advance()
        lines.append(progress.line())
    assert lines == ["Step 1/5  0:00:04 left", "Step 2/5  0:00:30 left"]


def test_running_out_of_memory_names_the_settings_that_help(monkeypatch):
    monkeypatch.setattr(AdaptationStep, "__call__", lambda *_: torch.empty(2**50))
    assert "runtime.activation_checkpointing=true" in refused(TRAIN)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set teacher.treshold=1 --set stepz=2", "the nearest is teacher.threshold"),
        ("--set teacher.treshold=1 --set stepz=2", "stepz is not a known key; the nearest is steps"),
        ("--set crop=64", "the nearest is data.crop"),
        ("--set teacher=1", "group of settings"),
        ("--set steps", "key=value"),
        ("--steps 0", "steps"),
        ("--method cpt", "'source-only', 'dacs', 'mic' or 'copt'"),
        ("--preset gta2sc", "the nearest is gta2cs"),
        ("--config absent.yaml", "no file absent.yaml"),
        ("--embeddings absent.pt", "absent.pt"),
        ("--embeddings data.yaml", "data.yaml"),
        ("--data elsewhere", "elsewhere does not exist"),
        ("--set model.weights=absent.pth", "no file absent.pth"),
        ("--set model.encoder=resnet81", "the nearest is resnet"),
        ("--set model.encoder=vit_tiny_patch16_224 --set data.crop=40", "data.crop to 32 or 48"),
        ("--set model.encoder=dinov2-small --set data.crop=64 --set model.hrda=true", "model.hrda=false"),
        ("--set model.encoder=dinov2-small --set data.crop=64", "data.crop to 56 or 70"),
        ("--set model.hrda=true --set data.crop=96", "data.crop=128"),
        ("--set model.encoder=mit-b0 --set model.freeze_blocks=9", "has 8 blocks"),
        ("--set masking.mode=source+target --set batch_size=3", "must be even"),
        ("--set feature_distance.classes=[bus]", "names bus"),
        ("--set model.encoder=swin_tiny_patch4_window7_224", "data.crop=224"),
        ("--set data.val=null", "would have no effect"),
        ("--set runtime.device=mps", "not a device"),
        ("--set runtime.device=cuda:99", "no cuda:99"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message):
    assert message in refused(f"{TRAIN} --steps 1 --out run {arguments}")
    assert not Path("run").exists()


def test_an_artifact_that_lacks_classes_comes_with_its_fix():
    artifact("few.pt", ["Road", "sky"])
    message = refused(f"{TRAIN} --embeddings few.pt")
    assert "car, person" in message and "copt-embed" in message and "--classes data.yaml" in message
    assert "--method mic" in refused(f"copt-train --data data.yaml {TINY}")


def test_artifact_rows_go_by_name():
    vectors = torch.load("text.pt", weights_only=True)["embeddings"]
    save_embeddings(Embeddings(vectors[[2, 0, 0, 1]], ("Person", "sky", "road", "CAR")), Path("other.pt"))
    ok(f"{TRAIN} --steps 1 --embeddings other.pt --out run")
    assert torch.load("run/last.pt", weights_only=True)["copt"]["text"].equal(vectors)


def test_a_folder_that_holds_a_run_is_left_alone():
    ok(f"{TRAIN} --steps 1 --out run")
    before = files_below("run")
    assert "already holds a run" in refused(f"{TRAIN} --steps 2 --out run")
    assert "already finished" in ok("copt-train --resume --out run").out
    assert files_below("run") == before


def test_other_files_in_the_folder_are_left_alone():
    Path("logs").mkdir()
    Path("logs/events.out.tfevents.1.other").write_text("theirs")
    ok(f"{TRAIN} --steps 1 --out logs")
    assert Path("logs/events.out.tfevents.1.other").exists()

    for name in ("last.pt", "metrics.json"):
        Path("logs", name).unlink()
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("steps: 1  # my notes")
    before = files_below(".")
    for folder in ("logs", "mine"):
        assert "no last.pt" in refused(f"{TRAIN} --steps 1 --resume --out {folder}")
    assert files_below(".") | {Path("mine/.lock"): b""} == before | {Path("mine/.lock"): b""}


@pytest.mark.parametrize("frozen", [False, True])
def test_frozen_statistics_outlast_validation_in_the_student_and_the_teacher(frozen):
    model = f"--set model.encoder=test_resnet --set model.freeze_statistics={frozen}"
    ok(f"{TRAIN} {model} --steps 3 --set validate_every=1 --out run")
    checkpoint = torch.load("run/last.pt")
    for state in (checkpoint["student"], checkpoint["teacher"]):
        moved = {key.partition(".")[0] for key, value in state.items() if "running_mean" in key and value.any()}
        assert moved == ({"head"} if frozen else {"head", "encoder"})
    assert checkpoint["student"]["encoder.body.bn1.bias"].any()


def test_a_config_edited_in_python_is_checked():
    config = make_config(data="data.yaml")
    config.teacher.threshold = 96.8
    with pytest.raises(UserError, match=r"teacher\.threshold"):
        train(config)


def test_weights_that_cannot_be_fetched_stop_the_run():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{unanswered.getsockname()[1]}",
            "HF_HOME": "hub",
            "HF_HUB_OFFLINE": "1",
        }
        process = start(f"{TRAIN} {MIT} --set model.weights=pretrained --out run", env=os.environ | hub)
        output = process.communicate()[0]
    assert process.returncode == 1 and "nvidia/mit-b0 cannot be fetched" in output and "Traceback" not in output
    assert not Path("run").exists()


def test_the_bare_command_says_what_it_chose():
    assert call("copt-train").out.startswith("Preset demo, on generated scenes")
    Path("data/gta").mkdir(parents=True)
    result = call("copt-train --method mic")
    assert result.out.startswith("Preset gta2cs, as data/gta exists") and "data/gta/images does not exist" in result.err


def test_fine_tuning_starts_from_a_models_weights_by_class_name():
    build("gta2cs")
    ok(f"copt-train --preset gta2cs-512 --method source-only --steps 1 --out first {TINY} --set data.size=64x32")
    alone = "--set mix.weight=0 --set masking.weight=0 --set feature_distance.weight=0"
    still = "--set optimizer.lr=0 --set optimizer.head_lr=0 --set model.freeze_blocks=0 --set data.crop=32"
    ok(f"copt-train --data data.yaml --embeddings text.pt --init first --steps 1 --out second {alone} {still}")
    first, second = load_model("first").network, load_model("second").network
    assert second.head.classifier.weight.equal(first.head.classifier.weight[[0, 13, 11]])
    torch.testing.assert_close(second.encoder.state_dict(), first.encoder.state_dict(), rtol=0, atol=0)
    assert [key for key in log_rows("second")[0] if key.startswith("loss/")] == ["loss/source", "loss/copt"]


def test_python_trains_from_a_config_with_dinov2_as_the_default():
    config = make_config(
        data="data.yaml", embeddings=Path("text.pt"), steps=1, report=False, settings={"data.crop": 42}
    )
    assert train(config, "run") == metrics("run")
    resolved = yaml.safe_load(Path("run/config.yaml").read_text())
    assert resolved["model"]["encoder"].startswith("dinov2") and resolved["feature_distance"]["classes"] == ["car"]
    assert (resolved["masking"]["block"], resolved["data"]["size"]) == (2, [64, 48])
    ok("copt-eval run --tsne features.png")
    assert Path("features.png").stat().st_size > 10_000


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.images, self.text = set(), {}, ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            self.images[dict(attrs)["alt"]] = dict(attrs)["src"]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("validated", [True, False])
def test_the_report_is_whole_and_names_stay_text(validated):
    name = r"<script>alert(1)</script> $\oops$ [/red]"
    text = DATA_FILE.replace("person", f"'{name}'")
    Path("data.yaml").write_text(text if validated else text[: text.index("val:")])
    artifact("odd.pt", ["road", "car", name])
    ok(f"{TRAIN} --embeddings odd.pt --steps 3 --set report=true --set data.crop=64 --set mix.weight=1 --out run")
    page = Page("run/report.html")
    assert name in page.text and "script" not in page.tags
    assert {
        "source",
        "target",
        "pseudo-label",
        "mix",
        "masked",
        "Pixel covariance beside text covariance",
    } <= page.images.keys()
    assert ("Confusion matrix" in page.images) == validated == (metrics("run")["miou"] is not None)
    assert all(source.startswith("data:image/") for source in page.images.values())


def test_a_run_from_a_model_keeps_its_working_size_and_colours_through_a_resume():
    random_model("first.safetensors", classes=class_set((0, 1, 7)), size=(96, 72))
    Path("data.yaml").write_text(DATA_FILE.replace("0: road", "8: bus, 0: road"))
    ok(f"{TRAIN} --method mic --init first.safetensors --steps 1 --out run")
    Path("run/metrics.json").unlink()
    ok("copt-train --resume --out run")
    model = load_model("run")
    assert model.preprocessing.size == (96, 72) and model.classes.colours[1:] == class_set((0, 1, 7)).colours
    ok(f"{TRAIN} --method mic --init first.safetensors --steps 1 --out other --set data.size=64x48")
    assert load_model("other").preprocessing.size == (64, 48)
