"""The docs' pictures, from a finished demo run: python benchmarks/demo_picture.py runs/demo-copt docs

The one of copt-ask's page needs Chromium.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from copt_uda import Segmenter
from copt_uda.inference.masks import colourise
from copt_uda.train.data.listing.data_sets import named_split
from copt_uda.train.report.plots import new_figure, save_png

SCENES = 2
"""The first of each set."""


def before_and_after(run: Path, out: Path) -> None:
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


def page_of_points(run: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run([Path(sys.executable).with_name("copt-ask"), run, "--out", folder], check=True)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 860, "height": 480})
        page.goto(Path(folder, "index.html").as_uri())
        for _ in range(12):
            page.keyboard.press("Space")
        page.screenshot(path=out, full_page=True)


if __name__ == "__main__":
    demo, docs = map(Path, sys.argv[1:])
    before_and_after(demo, docs / "demo.png")
    page_of_points(demo, docs / "ask.png")
