"""Photos and masks to time things on. It needs no torch, whose memory would count in a child's peak."""

from pathlib import Path

import numpy as np
from PIL import Image

from copt_uda.classes import CITYSCAPES


def write_data(folder: Path, size: tuple[int, int], count: int, classes: int, val: bool = False) -> Path:
    """Smooth shapes under noise, which gives the JPEGs a camera's file size. Returns their data file."""
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 16, (size[1], size[0], 3), np.uint8)
    for role in ("source", "labels", "target"):
        (folder / role).mkdir(parents=True)
        for i in range(count):
            if role == "labels":
                cells = Image.fromarray(rng.integers(0, classes, (6, 8), np.uint8))
                cells.resize(size, Image.Resampling.NEAREST).save(folder / role / f"{i}.png", compress_level=1)
            else:
                smooth = Image.fromarray(rng.integers(0, 240, (24, 32, 3), np.uint8))
                pixels = np.asarray(smooth.resize(size, Image.Resampling.BILINEAR)) + noise
                Image.fromarray(pixels).save(folder / role / f"{i}.jpg", quality=90)
    sets = "source: {images: source, labels: labels}\ntarget: {images: target}\n"
    if val:
        sets += "val: {images: target, labels: labels}\n"
    (folder / "data.yaml").write_text(f"classes: [{', '.join(CITYSCAPES.names[:classes])}]\n{sets}")
    return folder / "data.yaml"
