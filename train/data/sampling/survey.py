"""Opening every file of a split once: its size, its class counts and what is wrong with it.

The findings are cached for each sample, and stand as long as its files and its set's rules stay the same.
"""

import hashlib
import math
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray

from copt_uda.cli import notice
from copt_uda.errors import UserError
from copt_uda.io.depth import levels
from copt_uda.io.files import atomic_path
from copt_uda.io.images import Range, read_header, read_raster
from copt_uda.io.large import release
from copt_uda.io.raster import PixelSize
from copt_uda.progress import track

from ..cache import cache_folder
from ..labels.encoding import Clue
from ..labels.masks import histogram
from ..listing.split import Sample, Split
from ..problems import Problem

_CACHE_VERSION = 4
_PIXEL_SIZE_TOLERANCE = 0.1
_DIGEST_PARTS, _DIGEST_PART_BYTES = 5, 8192
SPARSE_SHARE = 0.1


def _findings_type(classes: int) -> np.dtype[np.void]:
    """What is known of one sample."""
    numbers = [(name, "i8") for name in ("key", "decoded", "image_digest", "label_digest", "clues", "area")]
    lists = [("size", "i8", 2), ("levels", "f8", 4), ("counts", "i8", (classes,)), ("colours", "i8", (classes,))]
    return np.dtype([*numbers, *lists, ("pixel_size", "f8", 2)])


@dataclass
class Survey:
    split: Split
    findings: NDArray[np.void]
    problems: list[Problem]

    def __post_init__(self) -> None:
        self.sizes: NDArray[np.int64] = self.findings["size"]
        """N×2: each image's width and height."""
        self.pixel_sizes: NDArray[np.float64] = self.findings["pixel_size"]
        """N×2: the width and height of what a pixel covers, or zeros if that is not known."""
        self.areas: NDArray[np.int64] = self.findings["area"]
        """How many of each image's pixels hold data."""
        self.counts: NDArray[np.int64] = self.findings["counts"]
        """N×K: each class's pixels in each label."""
        self.colours: NDArray[np.int64] = self.findings["colours"]
        """N×K: each class's colour in each palette mask, or −1."""
        self.levels: NDArray[np.float64] = self.findings["levels"]
        """N×4: the values below which 0.1%, 10%, 90% and 99.9% of each image lie. Zeros for 8-bit images."""

    @cached_property
    def image_digests(self) -> dict[str, int]:
        """By sample name, a checksum of the file's size and of five parts of it."""
        return self._by_name("image_digest")

    @cached_property
    def label_digests(self) -> dict[str, int]:
        """By sample name, a checksum of each pixel's class. Empty for a split without labels."""
        return self._by_name("label_digest") if self.split.labelled else {}

    def pixel_size(self, index: int) -> PixelSize | None:
        across, down = self.pixel_sizes[index].tolist()
        return (across, down) if across else None

    def is_sparse(self, index: int) -> bool:
        """Whether the sample's labels are points or strokes, going by how little of it they cover."""
        sample = self.split.samples[index]
        own = sample.label and not sample.image_set.benchmark_ending
        return bool(own and self.counts[index].sum() < SPARSE_SHARE * self.areas[index])

    def _by_name(self, field: str) -> dict[str, int]:
        return {sample.name: int(x) for sample, x in zip(self.split.samples, self.findings[field], strict=True)}

    def labels_with(self, clue: Clue, positions: list[int]) -> list[str]:
        """The label files, of the samples at `positions`, that show a clue."""
        showing = np.flatnonzero(self.findings["clues"][positions] & int(clue))
        return [self.split.samples[positions[i]].label or "" for i in showing]

    def without_own_range(self) -> list[int]:
        """The positions of the samples that their role's range applies to."""
        return [i for i, sample in enumerate(self.split.samples) if not sample.image_set.range]

    def value_range(self, positions: Sequence[int] | None = None) -> Range | None:
        """The span of the 16-bit and floating-point images, less stray pixels and stray images."""
        chosen = self.levels[self.without_own_range() if positions is None else positions]
        black, _, _, white = chosen[chosen[:, 3] > chosen[:, 0]].T
        if not len(black):
            return None
        return float(np.quantile(black, 0.02, method="nearest")), float(np.quantile(white, 0.98, method="nearest"))


def survey(split: Split, *, decode_images: bool = False) -> Survey:
    """Labels are always read whole; 8-bit images without no-data only as far as their header, unless asked."""
    rules = {
        s: _digest((Path(s.folder).resolve(), s.labels and s.labels.resolve(), s.bands, s.encoding)) for s in split.sets
    }
    identity = _digest((_CACHE_VERSION, split.name, len(split.classes), list(rules.values())))
    cache = cache_folder() / "statistics" / f"{identity:x}.npz"
    findings = np.zeros(len(split.samples), _findings_type(len(split.classes)))
    findings["key"] = [_sample_key(sample, rules[sample.image_set]) for sample in split.samples]
    findings["colours"] = -1
    known = _recall(cache, findings) & (findings["decoded"] >= decode_images)

    problems = list(map(Problem, split.problems))
    if todo := np.flatnonzero(~known).tolist():
        threads = Parallel(min(cpu_count(), 32), backend="threading", return_as="generator")
        results = threads(delayed(_inspect)(split.samples[i], findings[i], decode_images) for i in todo)
        try:
            for wrong, i in zip(track(results, f"Reading {split.name}", len(todo)), todo, strict=True):
                known[i] = not wrong
                problems += wrong
        finally:
            _remember(cache, findings[known])
    return Survey(split, findings, problems)


def _inspect(sample: Sample, findings: Any, decode_image: bool) -> list[Problem]:
    """Fill in one sample's findings."""
    problems, path, bands = [], Path(sample.image), sample.image_set.bands
    try:
        header = read_header(path, bands)
        findings["size"], findings["decoded"] = header.size, header.needs_range or header.may_lack_data or decode_image
        findings["pixel_size"] = _pixel_size(sample, header.pixel_size)
        raster = read_raster(path, bands) if findings["decoded"] else None
        valid = raster.valid if raster else None
        findings["area"] = math.prod(header.size) if valid is None else np.count_nonzero(valid)
        if raster and header.needs_range:
            findings["levels"] = levels(raster.samples, raster.valid)
        findings["image_digest"] = _file_digest(path)
    except UserError as error:
        problems.append(Problem.in_sample(sample, error))
    try:
        if sample.label is not None:
            indices, findings["clues"], colours = sample.read_labels()
            findings["counts"] = histogram(indices)[: len(findings["counts"])]
            findings["label_digest"] = zlib.crc32(np.ascontiguousarray(indices).data, indices.shape[1])
            findings["colours"][list(colours)] = list(colours.values())
    except UserError as error:
        problems.append(Problem.in_sample(sample, error))
    release()
    return problems


def _pixel_size(sample: Sample, own: PixelSize | None) -> PixelSize | float:
    stated = sample.image_set.pixel_size
    if own and stated and not min(own) / (1 + _PIXEL_SIZE_TOLERANCE) < stated < max(own) * (1 + _PIXEL_SIZE_TOLERANCE):
        raise UserError(
            f"{sample.image} has pixels of {own[1]:.3g} m, and its set has `pixel_size: {stated:g}`. Remove that, as "
            "a GeoTIFF gives its own, and give any other set's in metres."
        )
    return own or stated or 0


def _file_digest(path: Path) -> int:
    size = path.stat().st_size
    digest = hashlib.blake2b(str(size).encode(), digest_size=6)
    with path.open("rb", buffering=0) as file:
        for part in range(_DIGEST_PARTS):
            file.seek(max(size - _DIGEST_PART_BYTES, 0) * part // (_DIGEST_PARTS - 1))
            digest.update(file.read(_DIGEST_PART_BYTES))
    return int.from_bytes(digest.digest())


def _digest(values: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=7).digest())


def _sample_key(sample: Sample, rules: int) -> int:
    """Copying and unzipping may keep a file's size and time of change, but not its ctime."""
    label = (sample.label or "").removeprefix(str(sample.image_set.labels))
    parts: list[object] = [rules, sample.name, label, sample.image_set.pixel_size]
    for path in filter(None, (sample.image, sample.label)):
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of many files is slow)
            parts += status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError:  # such as a dead link, which inspection reports
            parts.append(None)
    return _digest(parts)


def _recall(cache: Path, findings: NDArray[np.void]) -> NDArray[np.bool_]:
    """Fill in the findings of the samples that the cache knows, and say which those are."""
    try:
        with np.load(cache) as file:
            stored = file["findings"]
        places = {key: place for place, key in enumerate(stored["key"].tolist())}
        known = np.isin(findings["key"], stored["key"])
        findings[known] = stored[[places[key] for key in findings["key"][known].tolist()]]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return np.zeros(len(findings), bool)
    return known


def _remember(cache: Path, findings: NDArray[np.void]) -> None:
    try:
        with atomic_path(cache) as scratch, scratch.open("wb") as file:
            np.savez(file, findings=findings)
    except OSError as error:
        notice(f"The class statistics cannot be cached ({error}). Set COPT_CACHE to a folder that can be written.")
