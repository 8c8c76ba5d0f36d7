"""The YAML file that describes a user's own data."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from .classes import ClassSet, class_key, spread_colours
from .errors import listing
from .io.yaml_file import read_yaml_mapping
from .schema import Schema

YAML_SUFFIXES = {".yaml", ".yml"}
MAX_LABEL_VALUE = 65535
REST = "rest"
"""Under `ignore`: everything that `classes` does not name."""

Label = int | str
"""A value in a single-channel mask, a colour as `#rrggbb`, or a name in an annotation file."""


def is_colour(label: Label) -> bool:
    return isinstance(label, str) and label.startswith("#")


def _label(typed: object) -> Label:
    text = " ".join(str(typed).replace("−", "-").split())
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return text.lower()
    if re.fullmatch(r"[-+]?[0-9]{1,19}", text):
        return int(text)
    if isinstance(typed, str) and re.search(r"[^\W\d_]", text) and not is_colour(text):
        return REST if text.lower() == REST else text
    raise ValueError(f'{text[:40]!r} is not a label: write a whole number, a quoted "#rrggbb" or a name')


def _as_list(typed: object) -> list[Any]:
    return [] if typed is None else list(typed) if isinstance(typed, list | tuple) else [typed]


def _labels(typed: object) -> list[Label]:
    return [_label(label) for label in _as_list(typed) if label is not None]


def _classes(typed: Any) -> dict[Label, str]:
    if not isinstance(typed, list | dict):
        raise ValueError('give a list of names, or `value: name` entries (a "#rrggbb" needs its quotes)')
    classes: dict[Label, str] = {}
    for key, name in enumerate(typed) if isinstance(typed, list) else typed.items():
        label = _label(key)
        if not isinstance(name, str) or not class_key(name):
            raise ValueError(f"label {label} needs a name (a class called null needs quotes)")
        if label in classes:
            raise ValueError(f"label {label} is named twice")
        classes[label] = " ".join(name.split())
    return classes


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("range is [black, white], with black the lower")
    return ends


def _check_labels(classes: Iterable[Label], ignore: list[Label]) -> None:
    if len({type(label) for label in [*classes, *ignore] if isinstance(label, int) or is_colour(label)}) > 1:
        raise ValueError("classes and ignore mix label values with colours; use one kind")
    if both := [label for label in ignore if label in classes]:
        raise ValueError(f"{listing(both)} is in both classes and ignore")


def _check_names(names: Iterable[str], known: Iterable[str], key: str) -> None:
    keys = set(map(class_key, known))
    if unknown := [name for name in names if class_key(name) not in keys]:
        raise ValueError(f"{key} names {listing(unknown)}, which the top-level classes does not")


Texts = Annotated[list[str], BeforeValidator(_as_list)]
Classes = Annotated[dict[Label, str], BeforeValidator(_classes)]
Labels = Annotated[list[Label], BeforeValidator(_labels)]
Range = Annotated[tuple[float, float], AfterValidator(_rising)]
Drawn = Literal["upright", "stored"]
"""On which form of photos with an EXIF rotation the labels were drawn, where their size cannot tell."""
Empty = Literal["background", "unlabelled"]
"""What an image with no shape is."""
Framing = Literal["scene", "tiles"]
"""Whether images show a whole scene and are fitted to one size, or are cut from something larger and keep one scale."""


class _SharedKeys(Schema):
    """What may stand at the top, for all sets, and in a set."""

    ignore: Labels = []
    range: Range | None = None
    """The values of 16-bit images that stand for black and white. Measured if left out."""
    masks_drawn: Drawn | None = None
    undrawn: str | None = None
    """The class of pixels that no shape covers, or `ignore`."""
    empty: Empty | None = None

    @field_validator("masks_drawn", "empty", "framing", mode="before", check_fields=False)
    @classmethod
    def _any_spelling(cls, typed: Any) -> Any:
        return typed.strip().lower().replace("unlabeled", "unlabelled") if isinstance(typed, str) else typed


class Folders(_SharedKeys):
    """One set: images, and labels that share an encoding."""

    images: str = Field(min_length=1)
    labels: str | None = None
    include: Texts = []
    """Names, paths, patterns such as `night_*`, or text files of them: only images that match one are used."""
    exclude: Texts = []
    classes: Classes | None = None
    threshold: float | None = Field(None, gt=0)
    pixel_size: float | None = Field(None, gt=0)
    bands: Annotated[list[Annotated[int, Field(ge=1)]], BeforeValidator(_as_list)] = []

    @field_validator("bands")
    @classmethod
    def _one_or_three(cls, bands: list[int]) -> list[int]:
        if len(bands) not in (0, 1, 3):
            raise ValueError("give one band or three, such as [4, 3, 2]")
        return bands


Sets = Annotated[list[Folders], BeforeValidator(_as_list)]


class DataFile(_SharedKeys):
    classes: Classes
    feature_distance: Texts = []
    """The classes that ImageNet knows as objects, whose features are held near the encoder's first ones."""
    flip: bool = True
    framing: Framing | None = None
    source: Sets = []
    target: Sets = []
    val: Sets = []

    @field_validator("classes", mode="wrap")
    @classmethod
    def _model_classes(cls, typed: Any, validate: Any) -> dict[Label, str]:
        classes: dict[Label, str] = validate(typed)
        seen = set()
        for label, name in classes.items():
            if not (0 <= label <= MAX_LABEL_VALUE if isinstance(label, int) else is_colour(label)):
                raise ValueError(
                    f'{label!r} is not a value from 0 to {MAX_LABEL_VALUE} or a quoted "#rrggbb"; '
                    "other labels go under a set's own classes"
                )
            if isinstance(typed, list) and class_key(name) in seen:
                raise ValueError(f"{name!r} is listed twice; for one class with several values use `value: name`")
            seen.add(class_key(name))
        return classes

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_labels(self.classes, self.ignore)
        if len(self.class_set()) < 2:
            raise ValueError("classes needs at least two different names that are not ignored")
        _check_names(self.feature_distance, self.class_set().names, "feature_distance")
        self._check_undrawn(self.undrawn)
        for role in ("source", "target", "val"):
            for folders in getattr(self, role):
                try:
                    self._check_set(folders)
                except ValueError as error:
                    raise ValueError(f"{role} ({folders.images}): {error}") from None
        return self

    def _check_set(self, folders: Folders) -> None:
        classes = folders.classes or self.classes
        _check_labels(classes, folders.ignore)
        ignored = [label for label in [*self.ignore, *folders.ignore] if isinstance(label, str)]
        _check_names(classes.values(), [*self.classes.values(), *ignored], "its classes")
        self._check_undrawn(folders.undrawn)
        if folders.pixel_size and self.framing == "scene":
            raise ValueError("pixel_size is for `framing: tiles`; remove it, or change framing")
        if folders.threshold and (len(classes) != 2 or len(set(map(class_key, classes.values()))) != 2):
            raise ValueError(
                "threshold parts two classes, so give the set its own, as in `classes: [background, NAME]`"
            )

    def _check_undrawn(self, name: str | None) -> None:
        if name and class_key(name) not in map(class_key, ["ignore", *self.classes.values()]):
            raise ValueError(f"undrawn is {name!r}; write `ignore`, or one of {listing(self.class_set().names)}")

    def ignored(self, folders: Folders) -> list[Label] | None:
        """A set's `ignore`, or None if it has none. The top-level one goes with the top-level classes."""
        if "ignore" in folders.model_fields_set:
            return folders.ignore
        return self.ignore if "ignore" in self.model_fields_set and not folders.classes else None

    def class_set(self) -> ClassSet:
        """The distinct classes that are not ignored, in the order written, each with its first spelling and label."""
        ignored = {class_key(label) for label in self.ignore if isinstance(label, str) and label != REST}
        firsts: dict[str, tuple[Label, str]] = {}
        for label, name in self.classes.items():
            if class_key(name) not in ignored:
                firsts.setdefault(class_key(name), (label, name))
        names = tuple(name for _, name in firsts.values())
        labels = [label for label, _ in firsts.values()]
        if any(map(is_colour, labels)):
            colours = tuple((r, g, b) for r, g, b in (bytes.fromhex(str(label)[1:]) for label in labels))
            return ClassSet(names, colours, tuple(range(len(names))))
        return ClassSet(names, spread_colours(len(names)), tuple(map(int, labels)))


def read_data_file(path: Path) -> DataFile:
    return DataFile.parse(read_yaml_mapping(path), f"{path} cannot be used")
