"""The YAML file that describes a user's own data."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from .classes import IGNORE, ClassSet, class_key, spread_colours
from .errors import listing
from .io.yaml_file import read_yaml_mapping
from .schema import Schema

YAML_SUFFIXES = {".yaml", ".yml"}
MAX_LABEL_VALUE = 65535

Label = int | str
"""A value in a single-channel mask, or a colour as `#rrggbb`."""


def _label(typed: object) -> Label:
    text = str(typed).strip()
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return text.lower()
    if re.fullmatch(r"[0-9]{1,5}", text) and int(text) <= MAX_LABEL_VALUE:
        return int(text)
    raise ValueError(f'{text[:40]!r} is not a label: write a value from 0 to {MAX_LABEL_VALUE} or a quoted "#rrggbb"')


def _as_list(typed: object) -> object:
    return [] if typed is None else typed if isinstance(typed, list | tuple) else [typed]


Texts = Annotated[list[str], BeforeValidator(_as_list)]


class Folders(Schema):
    images: str = Field(min_length=1)
    labels: str | None = None
    include: Texts = []
    """Patterns such as `night_*`: only images whose file name matches one are used."""
    exclude: Texts = []


class DataFile(Schema):
    classes: dict[Label, str]
    ignore: list[Label] = []
    feature_distance: Texts = []
    """The classes that ImageNet knows as objects, whose features are held near the encoder's first ones."""
    range: tuple[float, float] | None = None
    """The values of 16-bit images that stand for black and white. Measured if left out."""
    masks_drawn: Literal["upright", "stored"] | None = None
    """On which form of photos with an EXIF turn the masks were drawn, where their shape cannot tell."""
    source: Folders | None = None
    target: Folders | None = None
    val: Folders | None = None

    @field_validator("classes", mode="before")
    @classmethod
    def _classes(cls, typed: Any) -> dict[Label, str]:
        if not isinstance(typed, list | dict):
            raise ValueError('give a list of names, or `value: name` entries (a "#rrggbb" needs its quotes)')
        classes: dict[Label, str] = {}
        seen = set()
        for key, name in enumerate(typed) if isinstance(typed, list) else typed.items():
            label = _label(key)
            if not isinstance(name, str) or not class_key(name):
                raise ValueError(f"label {label} needs a name (a class called null needs quotes)")
            if label in classes:
                raise ValueError(f"label {label} is named twice")
            if isinstance(typed, list) and class_key(name) in seen:
                raise ValueError(f"{name!r} is listed twice; for one class with several values use `value: name`")
            classes[label] = " ".join(name.split())
            seen.add(class_key(name))
        return classes

    @field_validator("ignore", mode="before")
    @classmethod
    def _ignore(cls, typed: Any) -> list[Label]:
        return [_label(label) for label in (typed if isinstance(typed, list) else [typed]) if label is not None]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "ignore" not in self.model_fields_set and not self.coloured and IGNORE not in self.classes:
            self.ignore = [IGNORE]
        if len({type(label) for label in [*self.classes, *self.ignore]}) > 1:
            raise ValueError("classes and ignore mix label values with colours; use one kind")
        if both := [label for label in self.ignore if label in self.classes]:
            raise ValueError(f"{listing(both)} is in both classes and ignore")
        classes = self.class_set()
        if len(classes) < 2:
            raise ValueError("classes needs at least two different names")
        rows = classes.rows(self.feature_distance)
        if unknown := [name for name, row in zip(self.feature_distance, rows, strict=True) if row is None]:
            raise ValueError(f"feature_distance names {listing(unknown)}, which classes does not")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range is [black, white], with black the lower")
        return self

    @property
    def coloured(self) -> bool:
        return any(isinstance(label, str) for label in self.classes)

    def class_set(self) -> ClassSet:
        """The distinct classes, in the order written, each with its first spelling and first label."""
        firsts: dict[str, tuple[Label, str]] = {}
        for label, name in self.classes.items():
            firsts.setdefault(class_key(name), (label, name))
        names = tuple(name for _, name in firsts.values())
        labels = [label for label, _ in firsts.values()]
        if self.coloured:
            colours = tuple((r, g, b) for r, g, b in (bytes.fromhex(str(label)[1:]) for label in labels))
            return ClassSet(names, colours, tuple(range(len(names))))
        return ClassSet(names, spread_colours(len(names)), tuple(map(int, labels)))


def read_data_file(path: Path) -> DataFile:
    return DataFile.parse(read_yaml_mapping(path), f"{path} cannot be used")
