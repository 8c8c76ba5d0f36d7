"""Masks, overlays and confidence maps for many files, from anything that labels an image."""

import math
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ..classes import ClassSet
from ..cli import say
from ..errors import UserError, first_line
from ..io.files import atomic_path
from ..io.images import Picture, Pixels
from ..io.large import by_strips
from ..io.raster import Geo, PixelSize
from ..io.results import MARK, mark_of
from ..io.tiff import write_class_names, write_geotiff
from ..progress import track
from .coco import CocoFile
from .masks import Labels, Mask, no_class_value, overlay, to_values
from .outputs import Job

OVERLAY_QUALITY = 90
OVERLAY_PIXELS = 50_000_000
"""The overlay of a larger image takes every second pixel of every second row."""
JPEG_SIDE = 65_500
"""The most that an overlay can have."""
_DESCRIPTION_TAG, _TEXT = 270, 2


class Labeller(Protocol):
    def read_picture(self, image: Path, /) -> Picture: ...

    def label(self, pixels: Pixels, /, *, confidence: bool, pixel_size: PixelSize | None) -> Labels: ...


def predict_files(
    labeller: Labeller,
    classes: ClassSet,
    jobs: Sequence[Job],
    out: Path,
    unlabelled: int | None = None,
    coco: CocoFile | None = None,
) -> None:
    """Do every job that can be done, and then fail if any could not. Pixels of no class get the value `unlabelled`."""
    failed, unlabelled = 0, no_class_value(classes) if unlabelled is None else unlabelled
    for job in track(jobs, "Predicting", len(jobs)):
        try:
            picture = labeller.read_picture(job.image)
            if max(picture.pixels.shape) > JPEG_SIDE:
                raise UserError(f"{job.image} has a side of more than {JPEG_SIDE:,} pixels. Cut it into tiles.")
        except UserError as error:
            say(f"Skipped: {error}", sys.stderr)
            failed += 1
            continue
        labels = labeller.label(picture.pixels, confidence=bool(job.confidence), pixel_size=picture.pixel_size)
        labels = labels.where(picture.valid)
        try:
            _write(job, picture, labels, classes, unlabelled)
        except OSError as error:
            raise UserError(
                f"The results for {job.image} cannot be written to {out}: {error.strerror or first_line(error)}. "
                "Make room there or choose another --out, then repeat the command with --overwrite."
            ) from None
        if coco:
            coco.add(job.image, labels.indices)
    if coco and coco.images:
        coco.write(classes)
        say(f"Wrote {coco.path}, whose image names are below {coco.folder}")
    kinds = "masks, overlays and confidence maps" if jobs[0].confidence else "masks and overlays"
    say(f"Wrote {kinds} for {len(jobs) - failed} of {len(jobs)} images to {out}")
    if failed:
        raise UserError(f"{failed} of {len(jobs)} images failed; each is named above.")


def _write(job: Job, picture: Picture, labels: Labels, classes: ClassSet, unlabelled: int) -> None:
    """None of an image's results is put in place until all are on the disk."""
    geo = picture.geo if job.class_names else None
    with ExitStack() as stack:
        mask, blend = (stack.enter_context(atomic_path(path)) for path in (job.mask, job.overlay))
        _write_values(mask, to_values(labels.indices, classes, unlabelled), geo, unlabelled, _palette(classes))
        if job.class_names:
            names = dict(zip(classes.values, classes.names, strict=True))
            write_class_names(stack.enter_context(atomic_path(job.class_names)), names, MARK)
        step = math.ceil(math.sqrt(labels.indices.size / OVERLAY_PIXELS))
        shown = picture.pixels[::step, ::step], labels.indices[::step, ::step]
        # Writing to a file itself, Pillow's JPEG encoder does not notice a full disk.
        painted = Image.fromarray(by_strips(partial(overlay, classes=classes), *shown))
        painted.save(encoded := BytesIO(), "JPEG", quality=OVERLAY_QUALITY, comment=MARK)
        blend.write_bytes(encoded.getbuffer())
        if job.confidence and labels.confidence is not None:
            levels = by_strips(lambda strip: np.rint(255 * strip).astype(np.uint8), labels.confidence)
            _write_values(stack.enter_context(atomic_path(job.confidence)), levels, geo)
    if job.outdated:
        job.outdated.unlink(missing_ok=True)


def _palette(classes: ClassSet) -> Pixels:
    """The colour of each label value."""
    palette = np.zeros((max(classes.values) + 1, 3), np.uint8)
    palette[list(classes.values)] = classes.colours
    return palette


def _write_values(
    path: Path, values: Mask, geo: Geo | None, no_data: int | None = None, palette: Pixels | None = None
) -> None:
    """A GeoTIFF, or else a plain grey PNG."""
    mark = mark_of(values)
    if geo:
        write_geotiff(path, values, (*geo, (_DESCRIPTION_TAG, _TEXT, 0, mark)), palette, no_data)
    else:
        (text := PngInfo()).add_text("Comment", mark)
        Image.fromarray(values).save(path, "PNG", pnginfo=text)
