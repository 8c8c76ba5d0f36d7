"""The four benchmarks, on small trees in the real layouts."""

import io
import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import downloads
import numpy as np
import pytest
import torch
from commands import call, ok, refused
from downloads import BENCHMARKS, CITYSCAPES_IDS, build, frame
from formulas import checkpoint
from PIL import Image
from samples import SMALL_MODEL, artifact, files_below, metrics, random_model, save, sets

from copt_uda import Segmenter
from copt_uda.classes import CITYSCAPES
from copt_uda.train import make_config
from copt_uda.train.data.labels import masks
from copt_uda.train.data.listing.catalogue import Catalogue
from copt_uda.train.data.listing.data_sets import named_split
from copt_uda.train.data.sampling.survey import survey

GEOMETRY = sets({"data.crop": 64, "data.size": "128x64"})
SMALL = sets({**SMALL_MODEL, "data.source_size": "160x80", "data.margins": [2, 8, 2, 2], "report": "false"})
COUNTS = {"gta2cs": (3, 2, 2), "synthia2cs": (3, 2, 2), "cs2acdc": (2, 4, 4), "cs2dz": (2, 2, 2)}


def samples_of(preset, root):
    catalogue = Catalogue(make_config(preset, data=root).data)
    splits = [catalogue.split(role) for role in ("source", "target", "val")]
    assert not any(split.problems for split in splits)
    return [
        [(s.name, Path(s.image).read_bytes(), s.label and split.read_label(s).tobytes()) for s in split.samples]
        for split in splits
    ]


@pytest.mark.parametrize("preset", BENCHMARKS)
def test_unzipped_and_prepared_folders_give_the_same_samples(preset):
    build(preset, "raw")
    build(preset, "prepared", prepared=True)
    raw = samples_of(preset, "raw")
    assert tuple(map(len, raw)) == COUNTS[preset]
    assert (
        raw[0][0][2]
        == (downloads.SYNTHIA_TRAIN_IDS if preset == "synthia2cs" else downloads.TRAIN_IDS)[frame(0)[1]].tobytes()
    )
    assert samples_of(preset, "prepared") == raw
    for pattern in (
        "**/*_labelIds.png",
        "gta/labels/?????.png",
        "synthia/GT/LABELS/???????.png",
        "acdc/*/fog",
        "acdc/*/rain",
    ):
        for path in list(Path("prepared").glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert samples_of(preset, "prepared") == raw


@pytest.mark.parametrize("preset", BENCHMARKS)
def test_a_preset_trains_scores_and_writes_its_submission(preset):
    build(preset)
    artifact(names=CITYSCAPES.names, domains=["Synthetic", "real"])
    before = files_below("data")
    trained = ok(f"copt-train --preset {preset} --embeddings text.pt --steps 2 --out run {SMALL} {GEOMETRY}")
    assert ("this preset's domains are" in trained.err) == preset.startswith("cs2")
    assert "Rare class sampling leaves out road" in trained.err and "has 2 of its" in trained.err
    assert (metrics("run")["source"]["images"], metrics("run")["source"]["official_images"] > 2000) == (
        COUNTS[preset][0],
        True,
    )

    scores = json.loads(ok("copt-eval run --json --submission test.zip").out)
    assert scores["iou"] == metrics("run")["iou"] and files_below("data") == before
    assert list(scores.get("conditions", [])) == (["fog", "night", "rain", "snow"] if preset == "cs2acdc" else [])
    if preset == "synthia2cs":
        sixteen = [value for name, value in scores["iou"].items() if name not in ("terrain", "truck", "train")]
        assert scores["miou16"] == pytest.approx(np.mean(sixteen)) and "miou13" in scores

    archive, test_set = (
        ZipFile("test.zip"),
        {"cs2acdc": "acdc", "cs2dz": "dark_zurich"}.get(preset, "cityscapes"),
    )
    images = [sample.image for sample in named_split(f"{test_set}/test", Path("data"), False).samples]
    folders = {
        "acdc": ["labelTrainIds/"],
        "dark_zurich": ["labelTrainIds/", "labelTrainIds_invalid/", "confidence/"],
    }
    folders = folders.get(test_set, [""])
    assert sorted(archive.namelist()) == sorted(folder + Path(image).name for folder in folders for image in images)
    indices = Segmenter.load("run").predict(images[0])
    expected = {"": CITYSCAPES_IDS[indices], "confidence/": np.full(indices.shape, 65535)}
    for folder in folders:
        sent = Image.open(io.BytesIO(archive.read(folder + Path(images[0]).name)))
        assert sent.mode in ("L", "I;16") and np.array_equal(sent, expected.get(folder, indices))


def test_iou_equals_cityscapesscripts():
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as official

    build("gta2cs")
    truths = sorted(Path("data/cityscapes/gtFine/val").rglob("*_labelIds.png"))
    for path in truths:  # so that some classes are only predicted, and some are nowhere
        save(path, np.where(np.asarray(Image.open(path)) > 24, 4, Image.open(path)).astype(np.uint8))
    random_model()
    ours = json.loads(ok("copt-eval model.safetensors --preset gta2cs --json").out)
    segmenter = Segmenter.load("model.safetensors")
    for i, image in enumerate(sorted(Path("data/cityscapes/leftImg8bit/val").rglob("*.png"))):
        save(f"{i}.png", CITYSCAPES_IDS[segmenter.predict(image)])
    official.args.evalInstLevelScore, official.args.JSONOutput, official.args.quiet = False, False, True
    theirs = official.evaluateImgLists(["0.png", "1.png"], list(map(str, truths)), official.args)
    assert None in ours["iou"].values() and ours["miou"] > 0
    assert ours["miou"] == pytest.approx(100 * theirs["averageScoreClasses"])
    for name, value in ours["iou"].items():
        assert (np.nan if value is None else value) == pytest.approx(100 * theirs["classScores"][name], nan_ok=True)


def test_a_published_checkpoint_is_scored_drawn_and_fine_tuned():
    build("gta2cs")
    next(Path("data/cityscapes/leftImg8bit/val").rglob("*.png")).unlink()
    torch.save({"state_dict": checkpoint("hrda-b0", ("model.", "imnet_model."))}, "mic.pth")
    assert "mIoU" in ok("copt-eval mic.pth --tsne tsne.png --set data.crop=128 --set data.size=256x128").out
    assert Image.open("tsne.png").width > 1000
    settings = f"--method source-only --set feature_distance.weight=0 --set report=false --set data.val=null {GEOMETRY}"
    assert "model.encoder=mit-b0" in ok(f"copt-train --preset gta2cs --init mic.pth --steps 1 {settings}").err


def test_the_check_counts_pixels_in_the_original_files():
    build("synthia2cs")
    result = call("copt-data check --preset synthia2cs --json")
    found = json.loads(result.out)
    assert result.code == 0 and [found[role]["images"] for role in ("source", "target", "val")] == [3, 2, 2]
    assert found["source"]["pixels"]["car"] == sum((frame(i)[1] == 13).sum() for i in range(3))
    assert "pixels" not in found["target"] and any("terrain, truck, train" in notice for notice in found["notices"])


def test_statistics_are_cached_until_a_file_changes(monkeypatch):
    build("gta2cs")
    reads, read = [], masks.read_raster
    monkeypatch.setattr(masks, "read_raster", lambda path: reads.append(path.name) or read(path))

    def counts():
        reads.clear()
        return survey(named_split("gta", Path("data"), True)).counts

    first = counts()
    assert len(reads) == 3 and np.array_equal(counts(), first) and not reads
    save("data/gta/labels/00002.png", np.full((64, 128), 26, np.uint8))
    assert counts()[1, 13] == 64 * 128 and reads == ["00002.png"]
    next(Path(".cache").rglob("*.npz")).write_bytes(b"damaged")
    assert counts()[1, 13] == 64 * 128 and len(reads) == 3


def blank_labels():
    for path in Path("data/gta/labels").iterdir():
        save(path, np.zeros((64, 128), np.uint8))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("data/gta/labels/00002.png").unlink(), "00002.png in data/gta/images has no mask"),
        (lambda: Path("data/gta/images/00002.png").write_text("x"), "00002.png cannot be read"),
        (
            lambda: save("data/gta/labels/00002.png", np.full((8, 8), 77, np.uint8)),
            "00002.png holds the unknown label 77",
        ),
        (lambda: save("data/gta/labels/00002.png", frame(0)[0]), "00002.png is a colour image"),
        (blank_labels, "00001.png, is ignored"),
        (
            lambda: [path.unlink() for path in Path("data/gta/images").iterdir()],
            "data/gta/images holds no images",
        ),
        (lambda: shutil.rmtree("data/cityscapes"), "leftImg8bit/train does not exist"),
    ],
)
def test_bad_data_is_named_before_the_first_step(damage, message):
    build("gta2cs")
    damage()
    assert message in refused(f"copt-train --preset gta2cs --method mic --out run {SMALL}")
    assert not Path("run").exists()
