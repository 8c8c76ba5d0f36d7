"""CPU time and memory to start on a COCO file: python benchmarks/coco.py ANNOTATIONS

The file has ten polygons of 16 points for each image of 128×96. The second start finds the survey in the cache.
"""

import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from copt_uda.train.config.schema import DataConfig
from copt_uda.train.data.dataset import load_data
from copt_uda.train.data.labels.coco import _readers
from copt_uda.train.data.listing.catalogue import Catalogue


def write(folder: Path, count: int) -> None:
    (folder / "images").mkdir()
    Image.new("RGB", (128, 96)).save(folder / "image.png")
    images = [{"id": i, "file_name": f"{i}.png", "width": 128, "height": 96} for i in range(count // 10)]
    for image in images:
        (folder / "images" / image["file_name"]).symlink_to(folder / "image.png")
    rng, angles = np.random.default_rng(0), np.linspace(0, 6, 16)
    ring = 10 * np.c_[np.cos(angles), np.sin(angles)]
    with (folder / "coco.json").open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "categories": [{{"id": 1, "name": "thing"}}], "annotations": [')
        for i in range(count):
            polygon = (ring + rng.uniform(10, 86, 2)).round(2).ravel().tolist()
            entry = {"id": i, "image_id": i // 10, "category_id": 1, "iscrowd": 0, "segmentation": [polygon]}
            file.write("," * bool(i) + json.dumps(entry))
        file.write("]}")
    (folder / "data.yaml").write_text("classes: [ground, thing]\nsource: {images: images, labels: coco.json}")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["COPT_CACHE"] = Path(name), name
        write(folder, count)
        print(f"{count:,} annotations, {(folder / 'coco.json').stat().st_size / 1e6:.0f} MB")
        print(f"Before reading: {peak_megabytes():.0f} MB", flush=True)
        for start in ("First", "Second"):
            _readers.cache_clear()
            began = time.process_time()
            load_data(Catalogue(DataConfig(file=str(folder / "data.yaml"))), needs_target=False)
            print(f"{start} start: {time.process_time() - began:.1f} s, peak {peak_megabytes():.0f} MB", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
