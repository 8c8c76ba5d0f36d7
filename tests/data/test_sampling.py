"""Crops and rare class sampling."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from commands import ok
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import DATA_FILE, SMALL_MODEL, TRAIN, own_data, save, scene

from copt_uda.inference.preprocessing import fitted_size
from copt_uda.train import make_config
from copt_uda.train.config.plan import architecture_of
from copt_uda.train.data.dataset import load_data
from copt_uda.train.data.listing.catalogue import Catalogue
from copt_uda.train.data.listing.split import Split
from copt_uda.train.data.sampling import decoded
from copt_uda.train.data.sampling.batch import MARGIN, PADDING, USED, tensors_of
from copt_uda.train.data.sampling.crops import Box, resized_crop
from copt_uda.train.data.sampling.loader import Loader
from copt_uda.train.planning.rules import Facts, resolve


def loader(rank=0, **changes):
    values = (
        SMALL_MODEL
        | {"data.crop": 32, "method": "mic", "teacher.start": 0}
        | {key.replace("__", "."): v for key, v in changes.items()}
    )
    config = make_config(data="data.yaml", settings=values)
    data = load_data(Catalogue(config.data), needs_target=True)
    config = resolve(config, Facts.of(data), torch.device("cpu"))
    return Loader(config, data, architecture_of(config).build(3), rank)


def test_the_resize_rule():
    assert fitted_size((1914, 1052), (2560, 1440)) == (2560, 1407)
    assert fitted_size((1920, 1080), (2048, 1024)) == (1820, 1024)
    assert fitted_size((1080, 1920), (960, 540)) == (540, 960)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(size=st.tuples(st.integers(64, 200), st.integers(48, 200)), x=st.floats(0, 1), y=st.floats(0, 1))
def test_enlarging_only_the_crop_equals_enlarging_the_image(size, x, y):
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    top, left = int(y * (size[1] - 30)), int(x * (size[0] - 30))
    box = Box(slice(top, top + 30), slice(left, left + 30))
    assert np.abs(resized_crop(image, size, box).astype(int) - cv2.resize(image, size)[box]).max() <= 1


def test_an_image_is_decoded_once_and_the_bound_on_copies_changes_nothing(monkeypatch):
    own_data()
    reads, read = [], Split.read_picture
    monkeypatch.setattr(Split, "read_picture", lambda *a: reads.append(a[1].image) or read(*a))
    results = []
    for most, decodings in ((10**9, 6), (0, 40)):
        reads.clear()
        monkeypatch.setattr(decoded, "MOST_BYTES", most)
        batches = loader(data__size=[48, 36])
        results.append([tensor for step in range(10) for tensor in tensors_of(batches.batch(step))])
        assert len(reads) == decodings
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_images_and_labels_stay_aligned_through_resize_crop_and_flip():
    own_data()
    colours = torch.tensor(np.random.default_rng(0).integers(20, 215, (3, 3)) + 20.0)
    batches = loader(data__size=[100, 75])
    for step in range(6):
        images = batches.batch(step).images
        nearest = (images.source.permute(0, 2, 3, 1)[..., None, :] - colours).norm(dim=-1).argmin(-1)
        assert (nearest == images.labels).float().mean() > 0.9


@pytest.mark.parametrize("crops", ["paper", "aimed"])
def test_rare_class_sampling_finds_the_rare_class(crops):
    own_data(images=6)
    for i in range(6):
        rows = (np.indices((48, 64)).sum(0) % 2).astype(np.uint8)
        rows[:8, :8] = 7 if i == 0 else 0
        save(f"day/masks/{i}.png", rows)

    def share(**changes):
        batches = loader(data__crops=crops, rare_classes__share=1, rare_classes__crop_pixels=6, **changes)
        return torch.cat([batches.batch(step).images.labels for step in range(40)]).eq(2).any(2).any(1).float().mean()

    assert share(rare_classes__enabled=False) < 0.1 and share() > 0.5


@pytest.mark.parametrize("preset", ["own-data-cpu", "own-data-gpu", "demo", "gta2cs-512"])
def test_every_image_is_drawn_or_the_run_says_that_it_is_not(preset):
    own_data(images=20)
    for i in range(20):
        save(f"day/masks/{i}.png", np.pad(np.full((8, 8), i < 2, np.uint8), ((0, 40), (0, 56))))
    sampler, rng = loader(preset=preset, rare_classes__min_pixels=10).sampler, np.random.default_rng(0)
    drawn = {sampler.draw(rng, slot)[0] for slot in range(40)}
    said = ok(f"{TRAIN} --preset {preset} --steps 1 --set rare_classes.min_pixels=10 --set data.size=native").err
    assert (len(drawn), "18 of the 20 source" in said) == ((2, True) if preset == "gta2cs-512" else (20, False))


def test_margins_follow_the_image_and_padding_is_marked():
    own_data()
    Path("data.yaml").write_text(DATA_FILE)
    for i in range(3):
        image = np.full((48, 64, 3), 200, np.uint8)
        image[:4] = image[-12:] = image[:, :8] = 0
        save(f"night/{i}.png", image)
    images = (
        loader(data__margins=[4, 12, 8, 0], data__size=[32, 24], data__scale_jitter=1, batch_size=8).batch(0).images
    )
    assert (images.target_pixels[:, 24:] == PADDING).all() and (images.labels[:, 24:] == 255).all()
    assert images.target_pixels[:, :24].equal(torch.where(images.target[:, 0, :24] > 100, USED, MARGIN).byte())
    assert images.target_pixels[:, 10, 0].unique().tolist() == [MARGIN, USED]  # some were flipped


def test_a_batch_depends_on_seed_rank_and_step_alone():
    own_data()
    save("night/other.png", scene(9)[0])

    def same(first, second):
        return all(a.equal(b) for a, b in zip(tensors_of(first), tensors_of(second), strict=True))

    expected = loader().batch(3)
    assert same(list(loader(steps=5).batches(2, workers=3))[1], expected)
    assert not any(
        same(other, expected) for other in (loader(rank=1).batch(3), loader(seed=1).batch(3), loader().batch(4))
    )
    assert loader(method="source-only").batch(3).images.source.equal(expected.images.source)
