"""Draw ripe and unripe fruit that only 20° of hue tell apart: python benchmarks/fruit.py FOLDER

The ground is grey or of any colour, so that it is no guide to the light. The target is dimmer and noisier.
Then train on FOLDER/data.yaml, to see whether the recipe's colour changes hide the difference.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import hsv_to_rgb
from PIL import Image

HUES = {1: 10, 2: 30}
"""In degrees, for the class indices of ripe and unripe."""
DATA_FILE = """\
classes: [background, ripe, unripe]
source: {images: source/images, labels: source/labels}
target: {images: target/images}
val: {images: val/images, labels: val/labels}
"""


def scene(rng: np.random.Generator, side: int, shifted: bool) -> tuple[np.ndarray, np.ndarray]:
    blotches = Image.fromarray(rng.uniform(0.25, 0.7, (7, 7)).astype(np.float32)).resize((side, side))
    hsv = np.dstack(np.broadcast_arrays(rng.random(), rng.uniform(0, 0.3), np.asarray(blotches)))
    labels = np.zeros((side, side), np.uint8)
    y, x = np.indices(labels.shape) / side
    for _ in range(rng.integers(1, 5)):
        index, (top, left) = rng.choice(list(HUES)), rng.uniform(0.15, 0.85, 2)
        distance = np.hypot(y - top, x - left) / rng.uniform(0.08, 0.16)
        inside = distance < 1
        labels[inside] = index
        hsv[inside, :2] = (HUES[index] + rng.normal(0, 2)) % 360 / 360, rng.uniform(0.65, 0.9)
        hsv[inside, 2] = rng.uniform(0.7, 0.95) * (1 - 0.35 * distance[inside] ** 2)
    gain, noise = (0.7, 0.03) if shifted else (1, 0.01)
    image = gain * hsv_to_rgb(hsv.clip(0, 1)) + rng.normal(0, noise, (side, side, 3))
    return (255 * image.clip(0, 1)).astype(np.uint8), labels


def write_fruit(folder: Path, side: int = 224, count: int = 40) -> None:
    rng = np.random.default_rng(0)
    for role in ("source", "target", "val"):
        for number in range(count):
            for kind, pixels in zip(("images", "labels"), scene(rng, side, role != "source"), strict=True):
                (folder / role / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / role / kind / f"{number}.png")
    (folder / "data.yaml").write_text(DATA_FILE, encoding="utf-8")


if __name__ == "__main__":
    write_fruit(Path(sys.argv[1]))
