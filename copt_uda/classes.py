"""Class sets: names, colours and the values that stand for them in label files."""

import colorsys
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

IGNORE = 255
"""The label of pixels that no loss or score counts."""

MAX_CLASSES = 255
"""The most classes that a model can have: labels are bytes, and one value is IGNORE."""

Colour = tuple[int, int, int]


def class_key(name: str) -> str:
    """What two spellings of one class share: `Traffic_Light` and `traffic light` are the same."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def spread_colours(count: int) -> tuple[Colour, ...]:
    """Colours that are easy to tell apart, by steps of the golden angle round the hue circle."""
    shades = (colorsys.hsv_to_rgb(i * 0.381966 % 1, 0.75, (0.95, 0.75, 0.55)[i % 3]) for i in range(count))
    return tuple((round(255 * r), round(255 * g), round(255 * b)) for r, g, b in shades)


@dataclass(frozen=True)
class ClassSet:
    """Classes in the order of a model's outputs."""

    names: tuple[str, ...]
    colours: tuple[Colour, ...]
    values: tuple[int, ...]
    """What a predicted mask holds for each class."""

    @classmethod
    def of(cls, colours: dict[str, Colour]) -> "ClassSet":
        return cls(tuple(colours), tuple(colours.values()), tuple(range(len(colours))))

    def __len__(self) -> int:
        return len(self.names)

    def indices(self, names: Sequence[str]) -> list[int | None]:
        """The class index of each name, None for one that is not in the set."""
        indices = {class_key(name): index for index, name in enumerate(self.names)}
        return [indices.get(class_key(name)) for name in names]

    def mirror_twins(self) -> list[str]:
        """The names that differ from another only by left and right, or by L and R."""
        keys = [re.sub(r"left|right|\b[lr]\b", "|", class_key(name)) for name in self.names]
        return [name for name, key in zip(self.names, keys, strict=True) if keys.count(key) > 1]


CITYSCAPES = ClassSet.of(
    {
        "road": (128, 64, 128),
        "sidewalk": (244, 35, 232),
        "building": (70, 70, 70),
        "wall": (102, 102, 156),
        "fence": (190, 153, 153),
        "pole": (153, 153, 153),
        "traffic light": (250, 170, 30),
        "traffic sign": (220, 220, 0),
        "vegetation": (107, 142, 35),
        "terrain": (152, 251, 152),
        "sky": (70, 130, 180),
        "person": (220, 20, 60),
        "rider": (255, 0, 0),
        "car": (0, 0, 142),
        "truck": (0, 0, 70),
        "bus": (0, 60, 100),
        "train": (0, 80, 100),
        "motorcycle": (0, 0, 230),
        "bicycle": (119, 11, 32),
    }
)

CAMVID = ClassSet.of(
    {
        "sky": (128, 128, 128),
        "building": (128, 0, 0),
        "pole": (192, 192, 128),
        "road": (128, 64, 128),
        "sidewalk": (60, 40, 222),
        "tree": (128, 128, 0),
        "traffic sign": (192, 128, 128),
        "fence": (64, 64, 128),
        "car": (64, 0, 128),
        "pedestrian": (64, 64, 0),
        "bicyclist": (0, 128, 192),
    }
)

CLASS_SETS = {"cityscapes": CITYSCAPES, "camvid": CAMVID}
