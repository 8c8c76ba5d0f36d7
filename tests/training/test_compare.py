import json
import shutil
from pathlib import Path

import pytest
import yaml
from commands import ok, refused
from samples import TRAIN, metrics, own_data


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

    ok(f"{TRAIN} --steps 1 --out runs/coloured --method mic --set colour.source=true")
    lines = ok("copt-compare runs").out.splitlines()
    assert [line[:23].strip() for line in lines[2:6]] == [
        "mic colour.source=true",
        "mic",
        "copt copt.centred=true",
        "copt copt.centred=false",
    ]
    assert lines[6] == "Unless a row says otherwise: colour.source=false"
