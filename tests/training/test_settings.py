"""From presets, files and flags to the request, and from that to the plan."""

import os
from pathlib import Path

import pytest
import torch
import yaml
from commands import ok, refused, start
from pydantic import ValidationError
from samples import TRAIN, own_data

from copt_uda.train import make_config
from copt_uda.train.planning.layers import preset_names
from copt_uda.train.planning.rules import Facts, resolve


@pytest.fixture(autouse=True)
def _data(_own_folders):
    own_data()


def plan_of(*arguments, **options):
    return resolve(make_config(*arguments, **options), Facts(), torch.device("cpu"))


def test_worked_out_values_follow_what_is_changed():
    ok(f"{TRAIN} --steps 1 --set rare_classes.crop_pixels=7 --out run")
    assert plan_of(file="run/config.yaml").masking.block == 2
    config = make_config(file="run/config.yaml", steps=400, settings={"data.crop": 128})
    assert (config.masking.block, config.optimizer.warmup, config.data.size) == (None, None, None)
    assert (config.teacher.decay, config.model.freeze_statistics) == (None, None)
    assert config.rare_classes.crop_pixels == 7


@pytest.mark.parametrize(
    ("preset", "settings", "frozen", "decay"),
    [
        ("own-data-cpu", {}, False, 0.9917),
        ("own-data-gpu", {}, False, 0.999),
        ("own-data-gpu", {"steps": 2000, "model.encoder": "resnet18"}, False, 0.995),
        ("own-data-gpu", {"model.hrda": True, "model.encoder": "resnet18"}, True, 0.999),
        ("own-data-cpu", {"steps": 5, "model.encoder": "resnet18"}, True, 0.9),
        ("own-data-cpu", {"steps": 10**6, "model.encoder": "resnet18", "model.weights": "random"}, False, 0.999),
        ("gta2cs", {"steps": 100, "model.encoder": "resnet18", "data.crop": 128}, False, 0.999),
    ],
)
def test_defaults_follow_the_runs_length_and_crop_but_not_in_the_papers_presets(preset, settings, frozen, decay):
    config = plan_of(preset, settings=settings)
    assert (config.model.freeze_statistics, config.teacher.decay) == (frozen, decay)


def test_every_preset_is_valid_and_the_papers_keep_its_loss():
    configs = {name: make_config(name) for name in preset_names()}
    for name in ("gta2cs", "synthia2cs", "cs2acdc", "cs2dz"):
        config = configs[name]
        assert (config.model.encoder, config.model.hrda, config.data.crop, config.steps) == (
            "mit-b5",
            True,
            1024,
            40_000,
        )
        assert (config.copt.centred, config.copt.decay, config.batch_size) == (False, 0.5, 2)
        assert (config.masking.mode == "target") == any(config.data.margins) == name.endswith("2cs")


def test_a_data_file_replaces_all_that_a_preset_ties_to_its_data():
    config = make_config("gta2cs", data="data.yaml")
    assert (config.data.source, config.data.margins, config.rare_classes.min_pixels) == (
        None,
        (0, 0, 0, 0),
        None,
    )
    assert config.model.hrda


@pytest.mark.parametrize(
    ("encoder", "frozen"), [("dinov2-small", 8), ("facebook/dinov2-small", 8), ("DINOv2_large", 20), ("mit-b0", 0)]
)
def test_frozen_blocks_follow_the_encoder_however_it_is_spelled(encoder, frozen):
    assert plan_of("own-data-cpu", settings={"model.encoder": encoder}).model.freeze_blocks == frozen


def test_a_value_edited_in_a_runs_config_is_the_users_own():
    ok(f"{TRAIN} --steps 1 --out run")
    saved = yaml.safe_load(Path("run/config.yaml").read_text())
    saved["masking"]["block"] = 4
    Path("edited.yaml").write_text(yaml.safe_dump(saved))
    plan = plan_of(file="edited.yaml", settings={"data.crop": 128})
    assert (plan.masking.block, plan.data.size) == (4, (512, 256))


def test_other_data_inherits_nothing_of_the_presets_data():
    Path("camvid.yaml").write_text("data: {source: camvid/day, target: camvid/dusk-train, val: null, crop: 128}")
    for config in (make_config(file="camvid.yaml"), make_config("gta2cs-512", file="camvid.yaml")):
        data = config.data
        assert (data.margins, data.crop_margins, data.domains) == ((0, 0, 0, 0), (0, 0), [])
        assert (data.size, data.source_size, config.rare_classes.min_pixels) == (None, None, None)
    data = make_config("gta2cs", settings={"data.target": "acdc/train"}).data
    assert (data.source_size, data.size, any(data.margins)) == ((2560, 1440), None, False)
    assert make_config("gta2cs", settings={"data.target": "cityscapes/val"}).data.margins == (30, 240, 30, 30)


def test_a_preset_that_does_not_exist_is_refused_beside_a_data_file_or_a_runs_config():
    ok(f"{TRAIN} --steps 1 --out run")
    for command in (
        "copt-data check --data data.yaml",
        "copt-eval run --data data.yaml",
        TRAIN,
        "copt-train --config run/config.yaml",
    ):
        assert "no preset 'nonsense'" in refused(f"{command} --preset nonsense")


@pytest.mark.parametrize("mistake", ["--set stepz=1", "--preset nonsense", "--embeddings absent.pt", "--init absent"])
def test_a_typing_error_is_refused_without_importing_torch(mistake):
    output = start(f"{TRAIN} {mistake}", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).communicate()[0]
    assert "Error: " in output and "torch" not in {line.rpartition("|")[2].strip() for line in output.splitlines()}


def test_a_plan_cannot_be_changed():
    with pytest.raises(ValidationError, match="frozen"):
        plan_of("demo").teacher.decay = 0.5


def test_a_data_set_brings_its_margins_and_size_to_any_preset():
    data = make_config("cs2acdc-512", settings={"data.source": "synthia", "data.target": "cityscapes/train"}).data
    assert (data.source_size, data.margins) == ((1280, 760), (30, 240, 30, 30))


def test_a_users_own_settings_outlast_the_presets_data_and_a_move():
    Path("mine.yaml").write_text("data: {margins: [0, 10, 0, 0]}")
    assert make_config("gta2cs", file="mine.yaml", data="data.yaml").data.margins == (0, 10, 0, 0)
    ok(f"{TRAIN} --steps 1 --config mine.yaml --out run")
    moved = Path("data.yaml").rename("moved.yaml")
    assert make_config(file="run/config.yaml", data=moved).data.margins == (0, 10, 0, 0)
