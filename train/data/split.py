"""A list of images, with their labels if they have any."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from copt_uda.classes import ClassSet
from copt_uda.errors import UserError
from copt_uda.io.images import Pixels, exif_turn, open_image, upright, upright_size

from .labels import Coding


class Sample(NamedTuple):
    name: str
    """What identifies the image in its split, wherever the data lies."""
    image: str
    label: str | None = None
    coding: Coding | None = None
    condition: str = ""


@dataclass
class Split:
    name: str
    folder: Path
    classes: ClassSet
    samples: list[Sample] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    official_size: int | None = None
    exact_labels: bool = False
    """Whether a label must have its image's size. The benchmarks have a few that do not."""
    masks_drawn: Literal["upright", "stored"] | None = None
    """On which form of a photo with an EXIF turn its mask was drawn, if the user has said."""

    @property
    def labelled(self) -> bool:
        return bool(self.samples) and self.samples[0].label is not None

    @property
    def codings(self) -> list[Coding]:
        """Each that the samples use, once."""
        return list({id(sample.coding): sample.coding for sample in self.samples if sample.coding}.values())

    @cached_property
    def file_sizes(self) -> dict[str, int]:
        """Each image's size on disk, which tells apart sets that share names, such as one scene in two weathers."""
        return {sample.name: Path(sample.image).stat().st_size for sample in self.samples}

    @cached_property
    def description(self) -> dict[str, Any]:
        """For `metrics.json`."""
        files = self.file_sizes, [Path(sample.label).stat().st_size for sample in self.samples if sample.label]
        return {
            "name": self.name,
            "images": len(self.samples),
            "official_images": self.official_size,
            "fingerprint": hashlib.sha256(repr(files).encode()).hexdigest()[:16],
        }

    def read_label(self, sample: Sample) -> Pixels:
        """Class rows, lined up with the upright image."""
        assert sample.label is not None and sample.coding is not None
        rows = sample.coding.read(sample.label)
        return upright(rows, self._turn_of_label(sample.image, sample.label)) if self.exact_labels else rows

    def _turn_of_label(self, image_path: str, label_path: str) -> int:
        with open_image(Path(image_path)) as image:
            turn, shown = exif_turn(image), upright_size(image)
        if turn == 1:
            return 1
        with open_image(Path(label_path)) as label:
            if exif_turn(label) != 1:  # the mask has a turn of its own, which reading it has applied
                return 1
            if turn >= 5 and shown[0] != shown[1]:  # a quarter turn shows in the mask's shape
                return 1 if label.size == shown else turn
        if self.masks_drawn is None:
            raise UserError(
                f"{image_path} has an EXIF rotation, and its mask fits both with and without it. Add to the data "
                "file `masks_drawn: upright` (on the photo as viewers show it) or `masks_drawn: stored`."
            )
        return turn if self.masks_drawn == "stored" else 1
