"""Opening every file of a split once: its size, its class counts and what is wrong with it.

The findings are cached for each file, and stand as long as its size and time of change do.
"""

import hashlib
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from copt_uda.cli import notice
from copt_uda.errors import UserError
from copt_uda.io.files import atomic_path
from copt_uda.io.images import Range, decode, is_deep, open_image, upright_size
from copt_uda.progress import track

from .cache import cache_folder
from .labels import histogram
from .prefetch import prefetch
from .split import Sample, Split

_CACHE_VERSION = 1
# The columns of a file's findings. The class counts follow.
_DECODED, _WIDTH, _HEIGHT, _BLACK, _WHITE, _COUNTS = range(6)


@dataclass
class Survey:
    split: Split
    findings: NDArray[np.float64]
    problems: list[str]

    @property
    def sizes(self) -> NDArray[np.int64]:
        """N×2: each image's width and height."""
        return self.findings[:, [_WIDTH, _HEIGHT]].astype(np.int64)

    @property
    def counts(self) -> NDArray[np.int64]:
        """N×K: each class's pixels in each label file."""
        return self.findings[:, _COUNTS:].astype(np.int64)

    def deep_range(self) -> Range | None:
        """The span of the images that are deeper than 8 bits, less stray pixels and stray images."""
        deep = self.findings[self.findings[:, _WHITE] > self.findings[:, _BLACK]]
        if not len(deep):
            return None
        black = np.quantile(deep[:, _BLACK], 0.02, method="nearest")
        return float(black), float(np.quantile(deep[:, _WHITE], 0.98, method="nearest"))


def survey(split: Split, *, decode_images: bool = False) -> Survey:
    """Labels are always read whole; 8-bit images only as far as their header, unless `decode_images`."""
    findings = np.zeros((len(split.samples), _COUNTS + len(split.classes)))
    keys = np.frombuffer(b"".join(map(_file_key, split.samples)), np.int64)
    cache = _cache_file(split)
    known = _recall(cache, keys, findings) & (findings[:, _DECODED] >= decode_images)

    problems = list(split.problems)
    todo = np.flatnonzero(~known).tolist()
    results = prefetch(
        partial(_inspect, split, decode_images),
        (split.samples[i] for i in todo),
        min(os.cpu_count() or 1, 32),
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
    found, problems = np.zeros(_COUNTS + len(split.classes)), []
    size = None
    try:
        with open_image(Path(sample.image)) as image:
            size = upright_size(image)
            if is_deep(image):
                found[[_BLACK, _WHITE]] = _span(decode(image))
            elif decode_image:
                image.load()
        found[[_DECODED, _WIDTH, _HEIGHT]] = decode_image, *size
    except UserError as error:
        problems.append(str(error))
    try:
        if sample.label is not None:
            rows = split.read_label(sample)
            found[_COUNTS:] = histogram(rows)[: len(split.classes)]
            if split.exact_labels and size and rows.shape != size[::-1]:
                problems.append(
                    f"{sample.label} is {rows.shape[1]}×{rows.shape[0]}, but its image {sample.image} is "
                    f"{size[0]}×{size[1]}. Export both at one size."
                )
    except UserError as error:
        problems.append(str(error))
    return found, list(dict.fromkeys(problems))


def _span(samples: NDArray[np.generic]) -> tuple[float, float]:
    some = samples.ravel()[:: samples.size // 2**20 * 6 + 1].astype(np.float64)
    some = some[np.isfinite(some)]
    if not len(some):
        return 0, 0
    black, white = np.quantile(some, [0.001, 0.999])
    return (black, white) if white > black else (min(some.min(), 0), some.max())


def _file_key(sample: Sample) -> bytes:
    parts: list[object] = []
    for path in filter(None, (sample.image, sample.label)):
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of many files is slow)
            parts += path.rpartition("/")[2], status.st_size, status.st_mtime_ns
        except OSError:  # such as a dead link, which inspection reports
            parts += path, None
    return hashlib.blake2b(repr((sample.name, parts)).encode(), digest_size=8).digest()


def _cache_file(split: Split) -> Path:
    rules = sorted((sorted(coding.rows.items()), coding.kind) for coding in split.codings)
    identity = (
        _CACHE_VERSION,
        split.name,
        split.folder.resolve(),
        len(split.classes),
        rules,
        split.masks_drawn,
    )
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
