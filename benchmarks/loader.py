"""Samples a second on one core, from full-size PNGs in GTA5's layout: python benchmarks/loader.py [--json]

The images are made up, with noise that gives them the file size of real ones. A sample is one source crop
and one target crop, as `gta2cs` draws them. `--data FOLDER` times the real data sets instead.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from copt_uda.classes import IGNORE
from copt_uda.inference.preprocessing import fitted_size
from copt_uda.models.encoder import IMAGENET_MEAN, IMAGENET_STD
from copt_uda.train import make_config
from copt_uda.train.config.plan import architecture_of
from copt_uda.train.data.dataset import load_data
from copt_uda.train.data.listing.catalogue import Catalogue
from copt_uda.train.data.listing.data_sets import CITYSCAPES_IDS
from copt_uda.train.data.listing.split import Sample
from copt_uda.train.data.sampling import decoded
from copt_uda.train.data.sampling.loader import Loader
from copt_uda.train.planning.rules import Facts, resolve


def write_frames(root: Path, count: int) -> None:
    """Four bands of common classes, and a small object of each other class."""
    rng = np.random.default_rng(0)
    for i in range(count):
        for name, (w, h) in {
            f"gta/images/{i:05}.png": (1914, 1052),
            f"cityscapes/leftImg8bit/train/a/a_{i}_leftImg8bit.png": (2048, 1024),
        }.items():
            smooth = cv2.resize(rng.uniform(30, 220, (h // 16, w // 16, 3)), (w, h), interpolation=cv2.INTER_CUBIC)
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((smooth + rng.normal(0, 1.2, smooth.shape)).clip(0, 255).astype(np.uint8)).save(root / name)
        rows = np.array([10, 2, 8, 0]).repeat(263)[:, None].repeat(1914, 1)
        for row in set(range(19)) - {10, 2, 8, 0}:
            y, x, side = rng.integers(300, 800), rng.integers(1800), rng.integers(60, 140)
            rows[y : y + side, x : x + side] = row
        label = Image.fromarray(np.array(CITYSCAPES_IDS, np.uint8)[rows])
        label.putpalette(rng.bytes(105))
        (root / "gta/labels").mkdir(exist_ok=True)
        label.save(root / f"gta/labels/{i:05}.png")


class PlainLoader:
    """Decode, resize the whole image, crop, flip and normalise, as the published pipeline does."""

    def __init__(self, product: Loader, redraws: bool):
        self.product, self.redraws, self.rng = product, redraws, np.random.default_rng(0)

    def sample(self) -> None:
        config, data = self.product.plan, self.product.data
        assert data.target
        index, wanted = self.product.sampler.draw(self.rng, 0)
        for _ in range(11 if self.redraws else 1):
            _, labels = self.pipeline(data.source.split.samples[index], config.data.source_size)
            if (labels == wanted).sum() > config.rare_classes.crop_pixels:
                break
        targets = data.target.split.samples
        self.pipeline(targets[self.rng.integers(len(targets))], config.data.size)

    def pipeline(self, sample: Sample, limit: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        image, crop = cv2.imread(sample.image, cv2.IMREAD_COLOR_RGB), self.product.plan.data.crop
        size = fitted_size(image.shape[1::-1], limit)
        labels = sample.read_labels().indices if sample.label else np.ones(image.shape[:2], np.uint8)
        image, labels = cv2.resize(image, size), cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST)
        for _ in range(11):
            x, y = (self.rng.integers(side - crop + 1) for side in size)
            box = slice(y, y + crop), slice(x, x + crop)
            if not sample.label:
                break
            values, counts = np.unique(labels[box], return_counts=True)
            if counts[values != IGNORE].max() < 0.75 * counts[values != IGNORE].sum():
                break
        step = -1 if self.rng.random() < 0.5 else 1
        normalised = (image[box][:, ::step].astype(np.float32) - np.float32(IMAGENET_MEAN)) / np.float32(IMAGENET_STD)
        return np.ascontiguousarray(normalised.transpose(2, 0, 1)), labels[box][:, ::step].astype(np.int64)


def measure(root: Path, samples: int) -> dict[str, float]:
    config = make_config("gta2cs", data=root, batch_size=1, settings={"model.encoder": "mit-b0", "data.val": None})
    data = load_data(Catalogue(config.data), needs_target=True)
    config = resolve(config, Facts.of(data), torch.device("cpu"))
    product = Loader(config, data, architecture_of(config).build(19))
    plain, once = PlainLoader(product, redraws=True), PlainLoader(product, redraws=False)
    loaders: dict[str, Callable[[int], object]] = {
        "samples_per_second": product.batch,
        "plain_samples_per_second": lambda _: plain.sample(),
        "plain_without_redraws_per_second": lambda _: once.sample(),
    }
    spent = dict.fromkeys(loaders, 0.0)
    for index in range(samples):
        for name, load in loaders.items():
            start = time.process_time()
            load(index)
            spent[name] += time.process_time() - start
    return {name: round(samples / seconds, 2) for name, seconds in spent.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--samples", type=int, default=60)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    decoded.MOST_BYTES = 0  # as for all but a few of a data set's thousands of images
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.data:
            os.environ["COPT_CACHE"] = scratch
            write_frames(Path(scratch), 6)
        result = measure(arguments.data or Path(scratch), arguments.samples)
    result["speedup"] = round(result["samples_per_second"] / result["plain_samples_per_second"], 2)
    print(json.dumps(result, indent=2) if arguments.json else "\n".join(f"{k:<34}{v}" for k, v in result.items()))


if __name__ == "__main__":
    main()
