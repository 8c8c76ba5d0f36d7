"""Masks and overlays for many files."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ..cli import notice
from ..errors import UserError, listing
from ..io.files import atomic_path
from ..io.folders import find_images, without_suffix
from ..progress import track
from .masks import mask_image, overlay
from .segmenter import Segmenter

JPEG_SIDE = 65_500
"""The most that an overlay can have."""


class Job(NamedTuple):
    image: Path
    mask: Path
    overlay: Path


def plan_outputs(inputs: Sequence[Path], out: Path, overwrite: bool) -> list[Job]:
    """Name every output before any is written, so that none replaces an input or another output."""
    images = dict(_named_images(inputs, out))
    if not images:
        raise UserError(f"There are no PNG, JPEG, TIFF, BMP or WebP images in {listing(inputs)}.")
    jobs, renamed = [], []
    wanted = {stem.casefold() for _, stem in images.values()}
    uses: dict[str, int] = {}
    for image, stem in images.values():
        key = stem.casefold()  # many file systems ignore case
        uses[key] = uses.get(key, 0) + 1
        if uses[key] > 1:
            while f"{key}-{uses[key]}" in wanted:
                uses[key] += 1
            stem = f"{stem}-{uses[key]}"
            renamed.append(f"{image} as {stem}.png")
        jobs.append(Job(image, out / f"{stem}.png", out / f"{stem}_overlay.jpg"))

    existing = [path for job in jobs for path in job[1:] if path.exists()]
    real = {path.resolve() for path in images}
    if clashes := [path for path in existing if path.resolve() in real]:
        raise UserError(f"The results would replace the input {listing(clashes, 3)}. Choose another --out.")
    if existing and not overwrite:
        raise UserError(f"{out} already holds {listing(existing, 3)}. Choose another --out, or pass --overwrite.")
    if renamed:
        notice(f"Some inputs share a name, so these are numbered: {listing(renamed)}.")
    return jobs


def _named_images(inputs: Sequence[Path], out: Path) -> Iterator[tuple[Path, tuple[Path, str]]]:
    """Each image by its place, with the stem of its outputs. Sub-folders are kept."""
    results = out.resolve()
    for given in inputs:
        if not given.is_dir():
            yield given.parent.resolve() / given.name, (given, given.stem)
            continue
        folder = given.resolve()
        for name in find_images(given):
            path = folder / name
            if not (results in path.parents and _is_result(path)):
                yield path, (given / name, without_suffix(name))


def _is_result(path: Path) -> bool:
    """Whether this is one of a mask and its overlay."""
    stem = path.stem.removesuffix("_overlay") if path.suffix == ".jpg" else path.stem
    pair = path.with_name(f"{stem}.png"), path.with_name(f"{stem}_overlay.jpg")
    return path in pair and all(file.exists() for file in pair)


def predict_files(segmenter: Segmenter, jobs: Sequence[Job]) -> int:
    """Do every job, reporting the images that cannot be done. Returns how many those were."""
    classes, failed = segmenter.model.classes, 0
    for job in track(jobs, "Predicting", len(jobs)):
        try:
            image = segmenter.read(job.image)
            if max(image.shape) > JPEG_SIDE:
                raise UserError(f"{job.image} has a side of more than {JPEG_SIDE:,} pixels. Cut it into tiles.")
        except UserError as error:
            print(f"Skipped: {error}", file=sys.stderr)
            failed += 1
            continue
        rows = segmenter.predict_rows(image)
        with atomic_path(job.mask) as mask, atomic_path(job.overlay) as blend:
            mask_image(rows, classes).save(mask, "PNG")
            Image.fromarray(overlay(image, rows, classes)).save(blend, "JPEG", quality=90)
    return failed
