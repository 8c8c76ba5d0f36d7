"""Zips for the test servers of Cityscapes, ACDC and Dark Zurich."""

import io
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image

from copt_uda.classes import CITYSCAPES
from copt_uda.errors import UserError
from copt_uda.inference.segmenter import Segmenter
from copt_uda.io.files import atomic_path
from copt_uda.progress import track

from ..config.schema import DataConfig
from ..data.listing.data_sets import data_set, named_split
from ..data.listing.split import Split
from ..data.sampling.prefetch import prefetch


def submission_split(data: DataConfig) -> Split:
    if data.file or not data.val or not data_set(data.val).submission:
        raise UserError("Only Cityscapes, ACDC and Dark Zurich have test servers. For masks, use copt-predict.")
    split = named_split(f"{data.val.partition('/')[0]}/test", Path(data.root), labelled=False)
    if not split.samples:
        raise UserError(f"The test images are missing: there are none in {split.folder}. Unzip them there.")
    return split


def write_submission(segmenter: Segmenter, split: Split, path: Path) -> None:
    if segmenter.model.classes.names != CITYSCAPES.names:
        raise UserError("The test servers score the 19 Cityscapes classes, and this model has others.")
    images = prefetch(lambda sample: (Path(sample.image).name, segmenter.read(sample.image)), split.samples, 1)
    with atomic_path(path) as scratch, ZipFile(scratch, "w") as archive:
        for name, image in track(images, "Predicting", len(split.samples)):
            indices = segmenter.predict_indices(image)
            for folder, values in data_set(split.name).submission.items():
                png = io.BytesIO()
                Image.fromarray(np.array(values, np.min_scalar_type(max(values)))[indices]).save(png, "PNG")
                archive.writestr(folder + name, png.getvalue())
