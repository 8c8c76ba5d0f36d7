"""Training on real files with real pretrained weights."""

import json
from pathlib import Path

import torch
from commands import GOLDEN, ok
from safetensors.torch import load_file
from samples import CAMVID, artifact, metrics, needs_camvid

from copt_uda import classes
from copt_uda.embeddings import Embeddings, save_embeddings
from copt_uda.train.data.labels import masks


def test_copt_beats_source_only_on_the_demos_target_scenes():
    clip = load_file(GOLDEN / "text-clip.safetensors")["synthetic+real"]
    save_embeddings(Embeddings(clip, classes.CITYSCAPES.names), Path("clip.pt"))
    command = "copt-train --preset demo --embeddings clip.pt --steps 150 --set report=false --set validate_every=150"
    for method in ("source-only", "copt"):
        ok(f"{command} --method {method} --out {method}")
    assert metrics("copt")["miou"] > max(metrics("source-only")["miou"] + 2, 40)


@needs_camvid
def test_camvid_has_its_three_sets():
    found = json.loads(ok("copt-data check --preset camvid-day2dusk --json --data", CAMVID).out)
    assert [found[role]["images"] for role in ("source", "target", "val")] == [305, 62, 62]
    assert list(found["source"]["pixels"]) == list(classes.CAMVID.names) and all(found["source"]["pixels"].values())


@needs_camvid
def test_camvid_trains_the_same_from_a_data_file_and_never_opens_target_labels(monkeypatch):
    opened, read = set(), masks.read_raster
    monkeypatch.setattr(masks, "read_raster", lambda path: opened.add(str(path)) or read(path))
    artifact(names=classes.CAMVID.names)
    Path("camvid").symlink_to(Path(CAMVID, "camvid"))
    page = (Path(__file__).parents[2] / "docs/results.md").read_text(encoding="utf-8")
    Path("camvid.yaml").write_text(page.split("```yaml\n")[1].split("```")[0])
    quick = "--steps 3 --set report=false --set data.sliding=false --set data.size=160x120"
    for name, data in {"preset": CAMVID, "file": "camvid.yaml"}.items():
        ok(
            f"copt-train --preset camvid-day2dusk --embeddings text.pt {quick} --out {name} --data",
            data,
        )
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("preset", "file")), rtol=0, atol=0)
    assert metrics("preset")["iou"] == metrics("file")["iou"]
    assert len(opened) > 305 and not any("trainannot/0001TP" in path for path in opened)
