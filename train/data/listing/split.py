"""A list of images, with their labels if they have any."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from copt_uda.classes import IGNORE, ClassSet
from copt_uda.data_file import Drawn
from copt_uda.errors import UserError
from copt_uda.io.images import Picture, Pixels, Range, read_header, read_picture, read_raster
from copt_uda.io.raster import Header, upright

from ..labels.masks import LabelEncoding, Mask


class Drawing(Protocol):
    """One image's shapes in an annotation file."""

    def draw(self, encoding: LabelEncoding, image: Header, /) -> Mask: ...


@dataclass(eq=False)
class ImageSet:
    """How the images of one set are read."""

    folder: str = ""
    bands: Sequence[int] | None = None
    range: Range | None = None
    """Replaces the role's."""
    masks_drawn: Drawn | None = None


class Sample(NamedTuple):
    name: str
    """What identifies the image in its split, wherever the data lies."""
    image: str
    label: str | None = None
    encoding: LabelEncoding | None = None
    condition: str = ""
    image_set: ImageSet = ImageSet()
    drawing: Drawing | None = None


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
    notices: list[str] = field(default_factory=list)

    @property
    def labelled(self) -> bool:
        return bool(self.samples) and self.samples[0].label is not None

    @property
    def encodings(self) -> list[LabelEncoding]:
        """Each that the samples use, once."""
        return list({id(sample.encoding): sample.encoding for sample in self.samples if sample.encoding}.values())

    @cached_property
    def sets(self) -> dict[ImageSet, list[int]]:
        """The positions of each set's samples."""
        positions: dict[ImageSet, list[int]] = {}
        for i, sample in enumerate(self.samples):
            positions.setdefault(sample.image_set, []).append(i)
        return positions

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

    def read_picture(self, sample: Sample, value_range: Range | None) -> Picture:
        return read_picture(Path(sample.image), sample.image_set.range or value_range, sample.image_set.bands)

    def read_label(self, sample: Sample) -> Pixels:
        """Class rows, lined up with the upright image. Its no-data pixels are IGNORE."""
        return self.read_mask(sample).rows

    def read_mask(self, sample: Sample) -> Mask:
        assert sample.label is not None and sample.encoding is not None
        if not self.exact_labels:
            return sample.encoding.read(sample.label)
        image = read_header(Path(sample.image), sample.image_set.bands)
        if sample.drawing:
            mask = sample.drawing.draw(sample.encoding, image)
        else:
            mask = sample.encoding.read(sample.label)
            if image.turn != 1 and read_header(Path(sample.label)).turn == 1:  # else reading it has turned it
                mask = mask._replace(rows=lined_up(mask.rows, image, sample.image, sample.image_set.masks_drawn))
        if mask.rows.shape != image.size[::-1]:
            raise UserError(
                f"{sample.label} is {mask.rows.shape[1]}×{mask.rows.shape[0]}, but its image {sample.image} is "
                f"{image.size[0]}×{image.size[1]}. Export both at one size."
            )
        valid = read_raster(Path(sample.image), sample.image_set.bands).valid if image.may_lack_data else None
        return mask if valid is None else mask._replace(rows=np.where(valid, mask.rows, np.uint8(IGNORE)))


def lined_up(rows: Pixels, image: Header, path: str, drawn: Drawn | None) -> Pixels:
    """Labels that were drawn on either form of a photo with an EXIF turn, for its upright form."""
    if image.turn >= 5 and image.size[0] != image.size[1]:  # a quarter turn shows in the mask's shape
        drawn = "upright" if rows.shape == image.size[::-1] else "stored"
    if drawn is None and image.turn != 1:
        raise UserError(
            f"{path} has an EXIF rotation, and its mask fits both with and without it. Add to the data "
            "file `masks_drawn: upright` (on the photo as viewers show it) or `masks_drawn: stored`."
        )
    return upright(rows, image.turn) if drawn == "stored" else rows
