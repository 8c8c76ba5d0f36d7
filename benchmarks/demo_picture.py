"""The README's picture, from a finished demo run: python benchmarks/demo_picture.py runs/demo-copt docs/demo.png"""

import json
import sys
from pathlib import Path

from copt_uda import Segmenter
from copt_uda.inference.masks import colourise
from copt_uda.train.data.listing.data_sets import named_split
from copt_uda.train.report.plots import new_figure, save_png

SCENES = 2
"""The first of each set."""


def main(run: Path, out: Path) -> None:
    metrics = json.loads((run / "metrics.json").read_bytes())
    models = [Segmenter.load(run / name, "cpu") for name in ("source.safetensors", "model.safetensors")]
    source, val = (named_split(f"demo/{part}", Path(), labelled=True) for part in ("source", "val"))
    titles = ["Source: labelled", "Target: no labels"]
    titles += [f"Before adaptation: {metrics['source_miou']:.0f} mIoU", f"After: {metrics['miou']:.0f} mIoU", "Truth"]
    with new_figure(11, 1.35 * SCENES + 0.25) as figure:
        for scene, row in enumerate(figure.subplots(SCENES, len(titles))):
            images = [split.read_picture(split.samples[scene], None).pixels for split in (source, val)]
            masks = [*(model.predict_indices(images[1]) for model in models), val.read_label(val.samples[scene])]
            pictures = [*images, *(colourise(rows, val.classes) for rows in masks)]
            for axes, picture, title in zip(row, pictures, titles, strict=True):
                axes.imshow(picture, interpolation="nearest")
                axes.set(title="" if scene else title, xticks=[], yticks=[], frame_on=False)
        save_png(figure, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
