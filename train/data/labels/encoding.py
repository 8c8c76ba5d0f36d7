"""What the values, colours and names in a set's label files stand for, and what every format makes of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntFlag, auto
from pathlib import Path
from typing import Literal, NamedTuple

from copt_uda.classes import IGNORE, class_key
from copt_uda.data_file import REST, DataFile, Drawn, Empty, Folders, Label, is_colour
from copt_uda.errors import UserError
from copt_uda.io.raster import Header, Pixels, upright

UNDRAWN = 256
"""What a canvas of class indices holds where no shape covers it."""
HOLE = "_background_"
"""LabelMe's name for a shape that erases others."""


class Clue(IntFlag):
    """What one label file may show of a fault that only its whole set can confirm."""

    NONE = 0
    BINARY = auto()
    """It holds just 0 and the encoding's `unstated` value."""
    USES_VOID = auto()
    """It holds that value beside others, so the set does use it for void."""
    ONLY_TRAIN_IDS = auto()
    FIRST_CLASS_DRAWN = auto()
    UNDRAWN_AREA = auto()
    """Its shapes leave more than slivers uncovered."""


class Labels(NamedTuple):
    indices: Pixels
    """Each pixel's class index, or IGNORE."""
    clues: Clue = Clue.NONE
    colours: Mapping[int, int] = {}
    """For a palette mask, the colour of each class index in it."""


class UnknownLabelError(UserError):
    def __init__(self, message: str, labels: list[str]):
        super().__init__(message)
        self.labels = labels


@dataclass
class LabelEncoding:
    """All that decides how a set's label files are read."""

    indices: Mapping[int, int]
    """Every value that may occur, with its class index or IGNORE. Colours are packed as 0xRRGGBB."""
    fix: str = field(repr=False)
    """What to tell a user whose file holds some other value."""
    kind: Literal["values", "colours", "red"] = "values"
    raw_ids: bool = False
    """Whether these are a benchmark's original ids, which people convert in place."""
    names: Mapping[str, int] = field(default_factory=dict)
    """The class index for each `class_key` that annotation files may use."""
    erasers: tuple[str, ...] = ()
    """The names that the set renames to `background`. Their shapes do not show that the background is drawn."""
    predicted: Mapping[int, int] = field(default_factory=dict)
    """The class index for each value that prediction writes."""
    own_classes: bool = False
    ignore_rest: bool = False
    unstated: int | None = None
    """255 or 1, if that value is ignored though `ignore` does not name it."""
    threshold: float | None = None
    masks_drawn: Drawn | None = None
    undrawn: int | None = None
    empty: Empty | None = None

    def index_of(self, name: str, where: str) -> int:
        """For a name in an annotation file."""
        index = self.names.get(HOLE if name == HOLE else class_key(name), IGNORE if self.ignore_rest else None)
        if index is None:
            raise UnknownLabelError(f"{where} has the unknown class {name[:60]!r}. {self.fix}", [name[:60]])
        return index

    def is_first_class(self, name: str) -> bool:
        """Whether a shape of this name shows that the first class is drawn."""
        return name != HOLE and self.names.get(class_key(name)) == 0 and class_key(name) not in self.erasers

    def turned_upright(self, indices: Pixels, image: Header, path: Path) -> Pixels:
        """For labels that fit a photo both with and without its EXIF rotation."""
        if self.masks_drawn is None and image.turn != 1:
            raise UserError(
                f"{path} labels a photo with an EXIF rotation, and fits it both with and without that. Add to the data "
                "file `masks_drawn: upright` (drawn on the photo as viewers show it) or `masks_drawn: stored`."
            )
        return upright(indices, image.turn) if self.masks_drawn == "stored" else indices


Reader = Callable[[LabelEncoding, Header], Labels]
"""Gives the labels of one image, lined up with its upright form."""


def encoding_of(file: DataFile, folders: Folders, path: Path, *, in_target: bool) -> LabelEncoding:
    classes, class_set, stated = folders.classes or file.classes, file.class_set(), file.ignored(folders)
    coloured = any(map(is_colour, classes))
    ignored: list[Label] = [label for label in stated or [] if label != REST]
    ignore_rest = REST in (stated or [])
    ignores_255 = stated is None and not (coloured or folders.threshold or IGNORE in classes)

    model = {class_key(name): index for index, name in enumerate(class_set.names)}
    in_use = model | {class_key(str(label)): IGNORE for label in ignored if isinstance(label, str)}
    labels = {label: in_use.get(class_key(name), IGNORE) for label, name in classes.items()}
    labels |= dict.fromkeys([IGNORE] if ignores_255 else ignored, IGNORE)
    indices = {label: index for label, index in labels.items() if isinstance(label, int)}
    indices |= {int(str(label)[1:], 16): index for label, index in labels.items() if is_colour(label)}
    if folders.threshold and sum(index != IGNORE for index in indices.values()) != 2:
        raise UserError(f"{path} gives {folders.images} a threshold, so its classes must be values, not names.")

    typed_undrawn = folders.undrawn or file.undrawn
    undrawn = model.get(class_key(typed_undrawn), IGNORE) if typed_undrawn else None
    names = {class_key(name): IGNORE for name in file.classes.values()} | in_use
    names |= {class_key(str(label)): index for label, index in labels.items() if folders.classes or index == IGNORE}
    names = {HOLE: names.get("background", UNDRAWN), "background": 0, "ignore": IGNORE} | names
    erasers = [class_key(str(label)) for label, name in classes.items() if class_key(name) == "background"]

    unstated = next((value for value in (255, 1) if ignore_rest and value not in indices), None)
    empty = folders.empty or ("unlabelled" if in_target else file.empty)
    whose = "that set's own classes" if folders.classes else "classes"
    return LabelEncoding(
        indices,
        f"Name it under {whose} or ignore in {path}.",
        "colours" if coloured else "values",
        names=names,
        erasers=tuple(name for name in erasers if name not in ("background", "bg")),
        predicted={IGNORE: IGNORE} | {value: index for index, value in enumerate(class_set.values)},
        own_classes=bool(folders.classes),
        ignore_rest=ignore_rest,
        unstated=None if coloured else IGNORE if ignores_255 else unstated,
        threshold=folders.threshold,
        masks_drawn=folders.masks_drawn or file.masks_drawn,
        undrawn=undrawn,
        empty=empty or ("unlabelled" if undrawn == IGNORE else None),
    )
