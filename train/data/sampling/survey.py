"""Opening every file of a split once: its size, its class counts and what is wrong with it.

The findings are cached for each file, and stand as long as its size and time of change do.
"""

import hashlib
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from copt_uda.cli import notice
from copt_uda.errors import UserError
from copt_uda.io.depth import real_values, span
from copt_uda.io.files import atomic_path
from copt_uda.io.images import Range, read_header, read_raster
from copt_uda.progress import track

from ..cache import cache_folder
from ..labels.masks import histogram
from ..listing.split import Sample, Split
from .prefetch import prefetch

_CACHE_VERSION = 2
# The columns of a file's findings. Each class's count follows, and then each one's palette colour plus 1.
_DECODED, _WIDTH, _HEIGHT, _PAGES, _IMAGE_DIGEST, _LABEL_DIGEST, _SIGN, _BLACK, _LOW, _HIGH, _WHITE, _COUNTS = range(12)
_DIGEST_PARTS, _DIGEST_PART_BYTES = 5, 8192


@dataclass
class Survey:
    split: Split
    findings: NDArray[np.float64]
    problems: list[str]

    @property
    def sizes(self) -> NDArray[np.int64]:
        """N×2: each image's width and height."""
        return self.findings[:, [_WIDTH, _HEIGHT]].astype(np.int64)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """N×K: each class's pixels in each label file."""
        return self.findings[:, _COUNTS : _COUNTS + len(self.split.classes)].astype(np.int64)

    @property
    def colours(self) -> NDArray[np.int64]:
        """N×K: each class's colour in each palette mask, or −1."""
        return self.findings[:, _COUNTS + len(self.split.classes) :].astype(np.int64) - 1

    @property
    def signs(self) -> NDArray[np.float64]:
        return self.findings[:, _SIGN]

    @property
    def more_pages(self) -> NDArray[np.bool_]:
        return self.findings[:, _PAGES] > 0

    @property
    def levels(self) -> NDArray[np.float64]:
        """N×4: the values below which 0.1%, 10%, 90% and 99.9% of each image lie. Zeros for 8-bit images."""
        return self.findings[:, _BLACK : _WHITE + 1]

    @cached_property
    def image_digests(self) -> dict[str, int]:
        """By sample name, a checksum of the file's size and of five parts of it."""
        return self._by_name(_IMAGE_DIGEST)

    @cached_property
    def label_digests(self) -> dict[str, int]:
        """By sample name, a checksum of each pixel's class. Empty for a split without labels."""
        return self._by_name(_LABEL_DIGEST) if self.split.labelled else {}

    def _by_name(self, column: int) -> dict[str, int]:
        return {sample.name: int(x) for sample, x in zip(self.split.samples, self.findings[:, column], strict=True)}

    def without_own_range(self) -> list[int]:
        """The positions of the samples that their role's range applies to."""
        return [i for i, sample in enumerate(self.split.samples) if not sample.image_set.range]

    def value_range(self, positions: Sequence[int] | None = None) -> Range | None:
        """The span of the images that are deeper than 8 bits, less stray pixels and stray images."""
        black, _, _, white = self.levels[self.without_own_range() if positions is None else positions].T
        if not (deep := white > black).any():
            return None
        ends = np.quantile(black[deep], 0.02, method="nearest"), np.quantile(white[deep], 0.98, method="nearest")
        return float(ends[0]), float(ends[1])


def survey(split: Split, *, decode_images: bool = False) -> Survey:
    """Labels are always read whole; 8-bit images only as far as their header, unless `decode_images`."""
    findings = np.zeros((len(split.samples), _COUNTS + 2 * len(split.classes)))
    numbers = {image_set: number for number, image_set in enumerate(split.sets)}
    keys = np.frombuffer(b"".join(_file_key(sample, numbers[sample.image_set]) for sample in split.samples), np.int64)
    cache = _cache_file(split)
    known = _recall(cache, keys, findings) & (findings[:, _DECODED] >= decode_images)

    problems = list(split.problems)
    todo = np.flatnonzero(~known).tolist()
    results = prefetch(
        partial(_inspect, split, decode_images),
        (split.samples[i] for i in todo),
        min(cpu_count(), 32),
    )
    try:
        for result, i in zip(track(results, f"Reading {split.name}", len(todo)), todo, strict=True):
            findings[i], wrong = result
            known[i] = not wrong
            problems += wrong
    finally:
        if todo:
            _remember(cache, keys[known], findings[known])
    return Survey(split, findings, problems)


def _inspect(split: Split, decode_image: bool, sample: Sample) -> tuple[NDArray[np.float64], list[str]]:
    count, problems = len(split.classes), []
    found, path = np.zeros(_COUNTS + 2 * count), Path(sample.image)
    try:
        header = read_header(path, sample.image_set.bands)
        if header.deep or decode_image:
            raster = read_raster(path, sample.image_set.bands)
            if header.deep and len(values := real_values(raster.samples, raster.valid)):
                found[[_BLACK, _WHITE, _LOW, _HIGH]] = *span(values), *np.quantile(values, [0.1, 0.9])
        found[[_DECODED, _WIDTH, _HEIGHT, _PAGES]] = header.deep or decode_image, *header.size, header.more_pages
        found[_IMAGE_DIGEST] = _file_digest(path)
    except UserError as error:
        problems.append(str(error))
    try:
        if sample.label is not None:
            rows, found[_SIGN], colours = split.read_mask(sample)
            found[_COUNTS : _COUNTS + count] = histogram(rows)[:count]
            found[_LABEL_DIGEST] = zlib.crc32(np.ascontiguousarray(rows).data, rows.shape[1])
            for row, colour in colours.items():
                found[_COUNTS + count + row] = colour + 1
    except UserError as error:
        problems.append(str(error))
    return found, list(dict.fromkeys(problems))


def _file_digest(path: Path) -> int:
    """Of 48 bits, which a float64 holds exactly."""
    size = path.stat().st_size
    digest = hashlib.blake2b(str(size).encode(), digest_size=6)
    with path.open("rb", buffering=0) as file:
        for part in range(_DIGEST_PARTS):
            file.seek(max(size - _DIGEST_PART_BYTES, 0) * part // (_DIGEST_PARTS - 1))
            digest.update(file.read(_DIGEST_PART_BYTES))
    return int.from_bytes(digest.digest())


def _file_key(sample: Sample, rules: int) -> bytes:
    """`rules` is the number of the sample's set, as an image may move to one that reads it otherwise."""
    parts: list[object] = []
    for path in filter(None, (sample.image, sample.label)):
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of many files is slow)
            parts += path.rpartition("/")[2], status.st_size, status.st_mtime_ns
        except OSError:  # such as a dead link, which inspection reports
            parts += path, None
    return hashlib.blake2b(repr((sample.name, parts, rules)).encode(), digest_size=8).digest()


def _cache_file(split: Split) -> Path:
    sets = [(r.folder and Path(r.folder).resolve(), r.bands, r.masks_drawn) for r in split.sets]
    rules = [replace(encoding, fix="") for encoding in split.encodings]
    identity = _CACHE_VERSION, split.name, split.folder.resolve(), len(split.classes), sets, rules
    return cache_folder() / "statistics" / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}.npz"


def _recall(cache: Path, keys: NDArray[np.int64], findings: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Fill in the findings of the files that the cache knows, and say which those are."""
    try:
        with np.load(cache) as stored:
            positions = {key: i for i, key in enumerate(stored["keys"].tolist())}
            rows = np.array([positions.get(key, -1) for key in keys.tolist()], np.int64)
            findings[rows >= 0] = stored["findings"][rows[rows >= 0]]
            return rows >= 0
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return np.zeros(len(keys), bool)


def _remember(cache: Path, keys: NDArray[np.int64], findings: NDArray[np.float64]) -> None:
    try:
        with atomic_path(cache) as scratch, scratch.open("wb") as file:
            np.savez(file, keys=keys, findings=findings)
    except OSError as error:
        notice(f"The class statistics cannot be cached ({error}). Set COPT_CACHE to a folder that can be written.")
