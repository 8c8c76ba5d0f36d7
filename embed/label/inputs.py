"""What an artifact and a data file decide: the image encoder, the classes and their values, and how images are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from copt_uda.classes import CLASS_SETS, IGNORE, MAX_CLASSES, ClassSet, spread_colours
from copt_uda.cli import quoted
from copt_uda.data_file import MAX_LABEL_VALUE, REST, DataFile, is_colour
from copt_uda.embeddings import load_embeddings
from copt_uda.errors import UserError
from copt_uda.inference.masks import no_class_value
from copt_uda.inference.preprocessing import Preprocessing
from copt_uda.io.depth import Range
from copt_uda.io.images import Picture, read_picture
from copt_uda.text.dense.scorer import NoImageTower, TextScorer

BEST_MODEL = "ViT-B-16-quickgelu:openai"


@dataclass
class Inputs:
    artifact_file: Path
    data_file: Path | None
    data: DataFile | None

    def __post_init__(self) -> None:
        self.artifact = artifact = load_embeddings(self.artifact_file)
        self.classes = self.data.class_set() if self.data else _numbered(artifact.classes)
        if len(self.classes) > MAX_CLASSES:
            raise UserError(
                f"{self.data_file or self.artifact_file} has {len(self.classes):,} classes, and a mask holds up to "
                f"{MAX_CLASSES}. Choose some in a data file, and give it as --data."
            )

    def scorer(self, device: torch.device) -> TextScorer:
        try:
            return TextScorer(self.artifact, self.classes.names, device, str(self.data_file))
        except NoImageTower as why:
            table = self.artifact.attributes_file
            prompts = ["--attributes", table] if Path(table).is_file() else ["--template", "a photo of a <class>"]
            classes = str(self.data_file or self.artifact_file)
            line = ["copt-embed", "--encoder", "clip", "--model", BEST_MODEL, "--classes", classes, *prompts]
            raise UserError(
                f"{self.artifact_file} cannot label images: {why}. Make one that can:\n  {quoted(*line)}"
            ) from None

    def read_picture(self, image: Path, rule: Preprocessing) -> Picture:
        """By the `rule`, unless the data file gives a `range` or `bands`."""
        stated, bands = self._stated_for(image)
        return read_picture(image, stated or rule.ranges, bands or rule.bands)

    def _stated_for(self, image: Path) -> tuple[Range | None, Sequence[int] | None]:
        """The `range` and `bands` of the set that holds the image, or else of the first target set."""
        if not (self.data and self.data_file):
            return None, None
        base, place = self.data_file.parent, image.absolute().parent.resolve() / image.name
        sets = [*self.data.target, *self.data.source, *self.data.val]
        holding = [one for one in sets if place.is_relative_to((base / Path(one.images).expanduser()).resolve())]
        if one := next(iter(holding or sets), None):
            return one.range or self.data.range, one.bands or None
        return self.data.range, None

    @property
    def unlabelled(self) -> int:
        """What a mask holds for no class: the data file's first `ignore` value, if a mask can hold that."""
        ignored = self.data.ignore if self.data and not _coloured(self.data) else []
        usable = (value for value in ignored if isinstance(value, int) and 0 <= value <= MAX_LABEL_VALUE)
        return next(usable, no_class_value(self.classes))

    def training_advice(self, some_unlabelled: bool) -> str | None:
        """What the data file needs before it can read these masks as labels."""
        if not self.data or _coloured(self.data):
            return None
        stated = "ignore" in self.data.model_fields_set
        if some_unlabelled and not {self.unlabelled, REST} & set(self.data.ignore if stated else [IGNORE]):
            return (
                f"To train on these masks, give their set `ignore: {self.unlabelled}`, the value of uncertain pixels."
            )
        return None


def _numbered(names: tuple[str, ...]) -> ClassSet:
    known = [classes for classes in CLASS_SETS.values() if classes.names == names]
    return known[0] if known else ClassSet(names, spread_colours(len(names)), tuple(range(len(names))))


def _coloured(data: DataFile) -> bool:
    return any(map(is_colour, data.classes))
