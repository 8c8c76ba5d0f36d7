"""Zips for the test servers of Cityscapes, ACDC and Dark Zurich."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from copt_uda.classes import CITYSCAPES
from copt_uda.errors import UserError
from copt_uda.inference.segmenter import Segmenter
from copt_uda.io.files import atomic_path
from copt_uda.io.images import Pixels
from copt_uda.progress import track

from ..config.schema import DataConfig
from ..data.benchmarks import CITYSCAPES_IDS, SPLITS
from ..data.catalogue import named_split
from ..data.prefetch import prefetch
from ..data.split import Split


def submission_split(data: DataConfig) -> Split:
    name = f"{(data.val or '').partition('/')[0]}/test"
    if data.file or name not in SPLITS:
        raise UserError("Only Cityscapes, ACDC and Dark Zurich have test servers. For masks, use copt-predict.")
    split = named_split(name, Path(data.root), labelled=False)
    if not split.samples:
        raise UserError(f"The test images are missing: there are none in {split.folder}. Unzip them there.")
    return split


def write_submission(segmenter: Segmenter, split: Split, path: Path) -> None:
    if segmenter.model.classes.names != CITYSCAPES.names:
        raise UserError("The test servers score the 19 Cityscapes classes, and this model has others.")
    images = prefetch(lambda sample: (Path(sample.image).name, segmenter.read(sample.image)), split.samples, 1)
    with atomic_path(path) as scratch, ZipFile(scratch, "w") as archive:
        for name, image in track(images, "Predicting", len(split.samples)):
            for folder, values in _files(split.name, segmenter.predict_rows(image)):
                png = io.BytesIO()
                Image.fromarray(values).save(png, "PNG")
                archive.writestr(folder + name, png.getvalue())


def _files(split: str, rows: Pixels) -> Iterator[tuple[str, NDArray[Any]]]:
    if split == "cityscapes/test":
        yield "", np.array(CITYSCAPES_IDS, np.uint8)[rows]
        return
    yield "labelTrainIds/", rows
    if split == "dark_zurich/test":  # full confidence and no invalid pixels give the plain IoU
        yield "labelTrainIds_invalid/", rows
        yield "confidence/", np.full(rows.shape, 65535, np.uint16)
