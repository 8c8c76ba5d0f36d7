"""A role's images, with their labels if they have any."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from copt_uda.classes import ClassSet
from copt_uda.errors import UserError
from copt_uda.inference.masks import ignoring_no_data
from copt_uda.io.images import Picture, Pixels, Range, read_header, read_picture, read_raster

from ..labels.encoding import LabelEncoding, Labels, Reader
from ..labels.grid import check_grid
from ..labels.masks import read_mask
from ..labels.points import Points
from .selection import NameFilter

TIFF_SUFFIXES = (".tif", ".tiff")


@dataclass(eq=False)
class ImageSet:
    """One folder of images, with labels in one encoding. Data files and built-in data sets are both lists of these."""

    folder: str
    labels: Path | None = None
    encoding: LabelEncoding | None = None
    """None if the labels are not to be read."""
    include: NameFilter = field(default_factory=NameFilter)
    exclude: NameFilter = field(default_factory=NameFilter)
    label_folders: Sequence[Path] = ()
    """Those of all sets. Their files are never images."""
    bands: Sequence[int] | None = None
    range: Range | None = None
    """Replaces the role's."""
    pixel_size: float | None = None
    """Of the images that do not state their own."""
    name_prefix: str = ""
    if_missing: str = ""
    """What to tell a user who has no images in the folder."""
    condition: str = ""
    label_pattern: str = "*"
    benchmark_ending: str = ""
    """What ends a benchmark's image names. Its samples go by the rest, and a few of its labels have another size."""


class Sample(NamedTuple):
    name: str
    """What identifies the image in its split, wherever the data lies."""
    image: str
    image_set: ImageSet
    label: str | None = None
    reader: Reader | None = None

    @property
    def condition(self) -> str:
        return self.image_set.condition

    @property
    def points(self) -> Points | None:
        return self.reader if isinstance(self.reader, Points) else None

    def read_labels(self) -> Labels:
        """Lined up with the upright image, whose no-data pixels are IGNORE."""
        encoding, bands = self.image_set.encoding, self.image_set.bands
        assert self.label and self.reader and encoding
        if self.image_set.benchmark_ending:
            return read_mask(Path(self.label), encoding)
        image = read_header(Path(self.image), bands)
        labels = self.reader(encoding, image)
        if image.geo and self.label.lower().endswith(TIFF_SUFFIXES) and read_header(Path(self.label), [1]).geo:
            check_grid(self.image, self.label, image.size)
        if labels.indices.shape != image.size[::-1]:
            raise UserError(
                f"{self.label} is {labels.indices.shape[1]}×{labels.indices.shape[0]}, but its image {self.image} is "
                f"{image.size[0]}×{image.size[1]}. Export both at one size."
            )
        valid = read_raster(Path(self.image), bands).valid if image.may_lack_data else None
        return labels if valid is None else labels._replace(indices=ignoring_no_data(labels.indices, valid))


@dataclass
class Split:
    name: str
    folder: Path
    classes: ClassSet
    official_size: int | None = None
    samples: list[Sample] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    undecided: list[Sample] = field(default_factory=list)
    """Images of which every point is "cannot tell". They are no samples, as they teach and score nothing."""

    @property
    def labelled(self) -> bool:
        return bool(self.samples) and self.samples[0].label is not None

    @property
    def encodings(self) -> list[LabelEncoding]:
        return [image_set.encoding for image_set in self.sets if image_set.encoding]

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
        return sample.read_labels().indices
