import json
import shutil
from pathlib import Path

import pytest
import yaml
from commands import ok, refused
from samples import DATA_FILE, TRAIN, metrics, own_data


def variant(run, name, seed, miou, **changes):
    shutil.copytree(run, f"runs/{name}", ignore=shutil.ignore_patterns("last.pt", "*.safetensors"))
    config = yaml.safe_load(Path(run, "config.yaml").read_text()) | {"seed": seed, "log_every": 7 + seed}
    Path(f"runs/{name}/config.yaml").write_text(yaml.safe_dump(config))
    Path(f"runs/{name}/metrics.json").write_text(json.dumps(metrics(run) | {"miou": miou} | changes))


def test_runs_are_grouped_by_what_differs():
    own_data()
    ok(f"{TRAIN} --steps 1 --out plain --set copt.centred=false")
    ok(f"{TRAIN} --steps 1 --out centred")
    ok(f"{TRAIN} --steps 1 --out mic --method mic")
    for seed, miou in enumerate([30, 32, 37]):
        variant("plain", f"plain{seed}", seed, miou)
    variant("plain", "plain-again", 0, 30)
    variant("centred", "centred", 0, 40)
    variant("mic", "mic", 0, 20)
    variant("mic", "elsewhere", 1, 99, val=metrics("mic")["val"] | {"fingerprint": "other"})
    variant("mic", "unfinished", 2, 99)
    Path("runs/unfinished/metrics.json").unlink()

    result = json.loads(ok("copt-compare runs runs/mic --json").out)
    groups = {
        json.dumps(group["settings"]): (group["mean"], group["std"], group["seeds"]) for group in result["groups"]
    }
    assert groups == {
        '{"method": "mic"}': (20, None, 1),
        '{"method": "copt", "copt.centred": false}': (33, pytest.approx(13**0.5), 3),
        '{"method": "copt", "copt.centred": true}': (40, None, 1),
    }
    assert {Path(entry["run"]).name: entry["reason"][:20] for entry in result["apart"]} == {
        "unfinished": "unfinished",
        "elsewhere": "scored on other data",
    }
    assert Path("compare.png").stat().st_size > 5000
    assert "copt copt.centred=false   33.0    3.6      3" in ok("copt-compare runs").out
    assert "None of these" in refused("copt-compare runs/unfinished")
    assert "no folder" in refused("copt-compare absent")

    ok(f"{TRAIN} --steps 1 --out runs/coloured --method mic --set dice.weight=0.0")
    lines = ok("copt-compare runs").out.splitlines()
    assert [line[:23].strip() for line in lines[2:6]] == [
        "mic dice.weight=0.0",
        "mic",
        "copt copt.centred=true",
        "copt copt.centred=false",
    ]
    assert lines[6] == "Unless a row says otherwise: dice.weight=1.0"


def test_other_label_values_are_kept_apart_and_unscored_runs_show_their_verdict():
    own_data()
    for seed, text in enumerate([DATA_FILE, DATA_FILE, DATA_FILE.replace("0: road, 1: car", "1: road, 0: car")]):
        Path("data.yaml").write_text(text)
        wordy = "--set optimizer.weight_decay=0.5 --set colour.jitter=0.1 --set dice.weight=2" if seed == 1 else ""
        ok(f"{TRAIN} --steps 1 --seed {seed} --out runs/{seed} {wordy}")
    Path("data.yaml").write_text(DATA_FILE[: DATA_FILE.index("val:")])
    ok(f"{TRAIN} --steps 2 --out runs/blind")
    result, shown = json.loads(ok("copt-compare runs --json").out), ok("copt-compare runs").out
    assert [entry["run"] for entry in result["apart"]] == ["runs/2"]
    iou = metrics("runs/0")["iou"]
    assert result["groups"][0]["weakest"]["iou"] == min(iou.values()) == iou[result["groups"][0]["weakest"]["class"]]
    assert f"runs/blind: kept the {metrics('runs/blind')['kept']} model" in shown
    assert max(map(len, shown.splitlines())) <= 80 and "dice.weight=2.0" in shown
    assert "kept the" in ok("copt-compare runs/blind").out
