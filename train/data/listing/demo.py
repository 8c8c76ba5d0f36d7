"""Generated street scenes in two looks: a flat, bright one as the source, a hazy, grainy one as the target."""

from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageDraw

from copt_uda.classes import CITYSCAPES, ClassSet
from copt_uda.io.images import Pixels

from ..cache import cache_folder

WIDTH, HEIGHT = 160, 96
PARTS = {"source": 200, "target": 200, "val": 40}
_VERSION = 1

_PAINT = {
    "road": (95, 95, 105),
    "sidewalk": (185, 170, 160),
    "building": (170, 115, 90),
    "pole": (55, 55, 60),
    "traffic sign": (235, 195, 40),
    "vegetation": (60, 145, 60),
    "sky": (125, 180, 240),
    "person": (205, 70, 110),
    "car": (50, 80, 190),
}
CLASSES = ClassSet.of({name: CITYSCAPES.colours[CITYSCAPES.names.index(name)] for name in _PAINT})


def scenes(part: str) -> Path:
    """The folder with this part's `images` and `labels`, drawn on first use."""
    folder = cache_folder() / f"demo-{_VERSION}" / part
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".complete").exists():
            for index in range(PARTS[part]):
                rng = np.random.default_rng([list(PARTS).index(part), index])
                scene = _Scene(rng)
                image = np.asarray(scene.image) if part == "source" else _weathered(np.asarray(scene.image), rng)
                Image.fromarray(image).save(folder / "images" / f"{index:03}.png", compress_level=1)
                scene.labels.save(folder / "labels" / f"{index:03}.png")
            (folder / ".complete").touch()
    return folder


class _Scene:
    """Shapes painted from back to front, on the image and its labels alike."""

    def __init__(self, rng: np.random.Generator):
        self.rng = rng
        self.image, self.labels = Image.new("RGB", (WIDTH, HEIGHT)), Image.new("L", (WIDTH, HEIGHT))
        self.horizon = rng.uniform(0.45, 0.58) * HEIGHT
        self.centre = rng.uniform(0.35, 0.65) * WIDTH
        self._paint("sky", "rectangle", 0, 0, WIDTH, HEIGHT)
        self._skyline()
        self._paint("sidewalk", "rectangle", 0, self.horizon, WIDTH, HEIGHT)
        x, y = self.centre, self.horizon
        self._paint("road", "polygon", x - 14, y, x + 14, y, x + 85, HEIGHT, x - 85, HEIGHT)
        things = rng.permutation(np.array([self._car, self._car, self._person, self._person, self._sign, self._sign]))
        for thing, nearness in zip(things, np.sort(rng.uniform(0.15, 0.9, len(things))), strict=True):
            thing(y + nearness * (HEIGHT - y), 0.6 + nearness, 14 + 71 * nearness)

    def _paint(self, name: str, shape: str, *points: float, colour: tuple[int, ...] | None = None) -> None:
        colour = colour or tuple((self.rng.integers(-18, 19, 3) + _PAINT[name]).clip(0, 255).tolist())
        getattr(ImageDraw.Draw(self.image), shape)(points, fill=colour)
        getattr(ImageDraw.Draw(self.labels), shape)(points, fill=CLASSES.names.index(name))

    def _skyline(self) -> None:
        x = -self.rng.uniform(0, 20)
        while x < WIDTH:
            width, top = self.rng.uniform(22, 40), self.rng.uniform(0.1, 0.65) * self.horizon
            if self.rng.random() < 0.6:
                self._paint("building", "rectangle", x, top, x + width, self.horizon)
                for left in np.arange(x + 3, x + width - 5, 8):
                    for y in np.arange(top + 4, self.horizon - 6, 9):
                        self._paint("building", "rectangle", left, y, left + 3, y + 4, colour=(70, 60, 70))
            else:
                self._paint("vegetation", "ellipse", x, top + 6, x + width, self.horizon + 14)
            x += width + self.rng.uniform(-2, 6)

    def _kerbside(self, half_road: float) -> float:
        x = self.centre + self.rng.choice([-1, 1]) * (half_road + self.rng.uniform(0, 20))
        return float(np.clip(x, 6, WIDTH - 6))

    def _car(self, y: float, scale: float, half_road: float) -> None:
        x = self.centre + self.rng.uniform(-0.7, 0.7) * half_road
        self._paint("car", "rectangle", x - 9 * scale, y - 17 * scale, x + 9 * scale, y - 9 * scale)
        self._paint(
            "car", "rectangle", x - 7 * scale, y - 15 * scale, x + 7 * scale, y - 11 * scale, colour=(200, 220, 230)
        )
        self._paint("car", "rectangle", x - 13 * scale, y - 10 * scale, x + 13 * scale, y - 2 * scale)
        for wheel in (x - 11 * scale, x + 6 * scale):
            self._paint("car", "ellipse", wheel, y - 4 * scale, wheel + 5 * scale, y + scale, colour=(20, 20, 20))

    def _person(self, y: float, scale: float, half_road: float) -> None:
        x = self._kerbside(half_road)
        self._paint("person", "ellipse", x - 4 * scale, y - 19 * scale, x + 4 * scale, y)
        self._paint(
            "person", "ellipse", x - 3 * scale, y - 24 * scale, x + 3 * scale, y - 18 * scale, colour=(225, 175, 140)
        )

    def _sign(self, y: float, scale: float, half_road: float) -> None:
        x = self._kerbside(half_road)
        self._paint("pole", "rectangle", x - 1.5 * scale, y - 32 * scale, x + 1.5 * scale, y)
        self._paint("traffic sign", "ellipse", x - 6 * scale, y - 42 * scale, x + 6 * scale, y - 30 * scale)


def _weathered(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Faded colours, patchy warm haze, soft focus and grain."""
    import torch
    from torch.nn.functional import interpolate
    from torchvision.transforms.functional import gaussian_blur

    rgb = image.astype(np.float32)
    rgb += 0.35 * (rgb.mean(2, keepdims=True) - rgb)
    coarse = torch.from_numpy(rng.uniform(0.15, 0.45, (1, 1, 3, 5)))
    haze = interpolate(coarse, (HEIGHT, WIDTH), mode="bicubic").numpy()[0, 0, :, :, None]
    hazy = (1 - haze) * rgb + haze * (rng.uniform(-15, 15, 3) + np.array([150, 130, 105]))
    soft = gaussian_blur(torch.from_numpy(hazy).permute(2, 0, 1), [7, 7], [0.7, 0.7]).permute(1, 2, 0).numpy()
    grainy = soft + rng.normal(0, 5, hazy.shape)
    return np.asarray(grainy.clip(0, 255), np.uint8)
