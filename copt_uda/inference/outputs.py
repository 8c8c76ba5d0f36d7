"""Naming the results of many images before any is written, so that none replaces a file that it should not."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..cli import notice
from ..errors import UserError, listing
from ..io.folders import find_images, without_suffix
from ..io.images import read_header
from ..io.results import NAMES_ENDING, OVERLAY_ENDING, is_replaceable, is_result


class Job(NamedTuple):
    image: Path
    mask: Path
    overlay: Path
    confidence: Path | None
    outdated: Path | None = None
    """An earlier confidence map, which would not belong to the new mask."""

    @property
    def class_names(self) -> Path | None:
        """Where GDAL looks for those of a GeoTIFF."""
        return self.mask.with_name(self.mask.name + NAMES_ENDING) if self.mask.suffix == ".tif" else None

    @property
    def results(self) -> list[Path]:
        return [path for path in (self.mask, self.overlay, self.confidence, self.class_names) if path]


def plan_outputs(inputs: Sequence[Path], out: Path, overwrite: bool, *, confidence: bool = False) -> list[Job]:
    if not any(path.exists() for path in inputs):
        raise UserError(f"There is no file or folder {listing(inputs, 3)}.")
    if out.is_file():
        raise UserError(f"{out} is a file. Give --out a folder.")
    images = dict(_named_images(inputs))
    if not images:
        raise UserError(f"There are no images in {listing(inputs)}, apart from any earlier results.")
    jobs, renamed = [], []
    for (image, wanted), stem in zip(images.values(), _distinct([*images.values()], confidence), strict=True):
        suffix = ".tif" if _is_geotiff(image) else ".png"
        mask, beside = out / f"{stem}{suffix}", out / f"{stem}_confidence{suffix}"
        jobs.append(Job(image, mask, out / f"{stem}{OVERLAY_ENDING}", beside if confidence else None))
        if stem != wanted:
            renamed.append(f"{image} as {stem}{suffix}")

    existing = [path for job in jobs for path in job.results if path.exists()]
    real = {path.resolve() for path in images}
    if clashes := [path for path in existing if path.resolve() in real]:
        raise UserError(f"The results would replace the input {listing(clashes, 3)}. Choose another --out.")
    if foreign := [path for path in existing if not is_replaceable(path)]:
        raise UserError(
            f"The results would replace {listing(foreign, 3)}, which copt-uda did not write, or which changed since. "
            "Choose another --out."
        )
    if existing and not overwrite:
        raise UserError(f"Earlier results exist: {listing(existing, 3)}. Choose another --out, or pass --overwrite.")
    if renamed:
        notice(f"Some inputs share a name, so these are numbered: {listing(renamed)}.")
    if not overwrite or confidence:
        return jobs
    kept = real | {path.resolve() for path in existing}
    earlier = (job.mask.with_stem(f"{job.mask.stem}_confidence") for job in jobs)
    return [
        job._replace(outdated=path) if is_replaceable(path) and path.resolve() not in kept else job
        for job, path in zip(jobs, earlier, strict=True)
    ]


def _named_images(inputs: Sequence[Path]) -> Iterator[tuple[Path, tuple[Path, str]]]:
    """Each image by its place, with the stem of its outputs. Sub-folders are kept."""
    for given in inputs:
        if not given.is_dir():
            yield given.parent.resolve() / given.name, (given, given.stem)
            continue
        folder = given.resolve()
        for name in find_images(given):
            if not is_result(folder / name):
                yield folder / name, (given / name, without_suffix(name))


def _distinct(images: Sequence[tuple[Path, str]], confidence: bool) -> Iterator[str]:
    """The stems, numbered where they would clash. Many file systems ignore case."""
    wanted = {stem.casefold() for _, stem in images}
    endings = ("", "_confidence") if confidence else ("",)
    taken: set[str] = set()
    numbers: dict[str, Iterator[int]] = {}
    for _, stem in images:
        name = stem
        while any(name.casefold() + end in taken for end in endings) or (name != stem and name.casefold() in wanted):
            name = f"{stem}-{next(numbers.setdefault(stem.casefold(), count(2)))}"
        taken.update(name.casefold() + end for end in endings)
        yield name


def _is_geotiff(image: Path) -> bool:
    try:
        return image.suffix.lower() in (".tif", ".tiff") and read_header(image, [1]).geo
    except UserError:  # it is reported when its turn comes
        return False
