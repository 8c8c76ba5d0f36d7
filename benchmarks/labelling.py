"""How well `copt-label` does with no labels and no training, for three kinds of prompt and two CLIP models.

Run with `python benchmarks/labelling.py FOLDER`, where FOLDER holds the clones that benchmarks/shifts/*.yaml name.
Each image's counts are saved in --out as it is done, so a rerun continues. Choose settings with `--split target`.
"""

import argparse
import json
import time
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from copt_uda.embed.averaging import class_means
from copt_uda.embed.clip import ClipEncoder
from copt_uda.embed.prompts import DEFAULT_TEMPLATE, Template
from copt_uda.inference.preprocessing import fitted_size
from copt_uda.io.files import write_text
from copt_uda.models.layers import resize
from copt_uda.progress import track
from copt_uda.prompt_gen.paper import paper_answers
from copt_uda.text.dense.features import ClipPatches, DinoPatches, Features
from copt_uda.text.dense.hub import both_towers
from copt_uda.text.dense.scorer import WORKING_SIZE
from copt_uda.text.dense.scores import probabilities
from copt_uda.train.config.schema import DataConfig
from copt_uda.train.data.listing.catalogue import Catalogue
from copt_uda.train.data.listing.split import Sample, Split
from copt_uda.train.scoring.scores import class_scores, confusion_matrix, mean_iou

DOMAINS = {"dusk": ("day-time", "night-time"), "kitti": ("day-time", "night-time"), "aerial": ("day-time", "real")}
MODELS = {"B/32": "ViT-B-32-quickgelu:openai", "B/16": "ViT-B-16-quickgelu:openai"}
TEMPLATES = {"bare names": "<class>", "a photo of a": "a photo of a <class>", "artifact": DEFAULT_TEMPLATE}
THRESHOLDS = (0.5, 0.7)
CPU = torch.device("cpu")


def labelled_split(shift: str, role: str, clones: Path, out: Path) -> Split:
    described = yaml.safe_load((Path(__file__).parent / f"shifts/{shift}.yaml").read_bytes())
    sets, val = (described[key] if isinstance(described[key], list) else [described[key]] for key in (role, "val"))
    for folders, twin in zip(sets, val, strict=True):
        labels = f"{folders['images']}annot" if shift == "dusk" else twin["labels"]
        folders.update(images=str(clones / folders["images"]), labels=str(clones / labels))
    write_text(out / "data.yaml", yaml.safe_dump(described | {"val": sets}, sort_keys=False))
    split = Catalogue(DataConfig(file=str(out / "data.yaml"))).split("val")
    assert split and not split.problems, split and split.problems
    return split


@cache
def image_encoders() -> tuple[DinoPatches, dict[str, ClipPatches]]:
    return DinoPatches(CPU), {name: ClipPatches(both_towers(model).visual, CPU) for name, model in MODELS.items()}


@cache
def embeddings(model: str, names: tuple[str, ...], domains: tuple[str, ...]) -> dict[str, torch.Tensor]:
    encoder, attributes = ClipEncoder(MODELS[model]), {a.domain: a.attributes for a in paper_answers(domains)}
    return {kind: class_means(encoder, Template(text), names, attributes, 64)[0] for kind, text in TEMPLATES.items()}


def measure(shift: str, split: Split, sample: Sample) -> dict[str, Any]:
    """One image's results by variant. The variants share the image's features, and each is charged their time."""
    (dino, clips), image, truth = image_encoders(), split.read_picture(sample, None).pixels, split.read_label(sample)
    size, count, results = fitted_size(image.shape[1::-1], WORKING_SIZE), len(split.classes), {}
    start = time.process_time()
    dino_map, shared = dino(image, size), time.process_time() - start
    for model, clip in clips.items():
        variants = embeddings(model, split.classes.names, DOMAINS[shift])
        start = time.process_time()
        features, seconds = Features(clip(image, size), dino_map), shared + time.process_time() - start
        for kind, vectors in variants.items():
            start = time.process_time()
            logits = resize(probabilities(image, features, vectors).log()[None], truth.shape)[0]
            confidence, best = (part.numpy() for part in logits.softmax(0).max(0))
            kept = [confusion_matrix(truth, np.where(confidence >= least, best, count), count) for least in THRESHOLDS]
            results[f"{model}, {kind}"] = {
                "cpu_seconds": seconds + time.process_time() - start,
                "confusion": confusion_matrix(truth, best, count).tolist(),
                "right_and_kept": [[int(matrix.trace()), int(matrix[:, :-1].sum())] for matrix in kept],
            }
    return results


def summary(results: list[dict[str, Any]], split: Split) -> dict[str, Any]:
    total = {key: np.sum([result[key] for result in results], axis=0) for key in results[0]}
    iou, pixels = class_scores(total["confusion"], split.classes)["iou"], total["confusion"].sum()
    shares = {0: (total["confusion"].trace(), pixels), **dict(zip(THRESHOLDS, total["right_and_kept"], strict=True))}
    return {
        "images": len(results),
        "miou": round(mean_iou(iou) or 0, 1),
        "cpu_seconds": round(total["cpu_seconds"] / len(results), 1),
        "iou": {name: value and round(value, 1) for name, value in iou.items()},
        "kept": {least: round(100 * kept / pixels, 1) for least, (_, kept) in shares.items()},
        "right": {least: round(100 * right / max(kept, 1), 1) for least, (right, kept) in shares.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shifts", nargs="+", choices=DOMAINS, default=list(DOMAINS))
    parser.add_argument("--split", choices=["val", "target"], default="val")
    parser.add_argument("--every", type=int, default=1, help="take every Nth image")
    parser.add_argument("--out", type=Path, default=Path("runs/labelling"), help="use a new one after changing code")
    arguments, table = parser.parse_args(), {}
    for shift in arguments.shifts:
        out = arguments.out / f"{shift}-{arguments.split}"
        split = labelled_split(shift, arguments.split, arguments.folder.resolve(), out)
        files = {out / f"{n}.json": sample for n, sample in list(enumerate(split.samples))[:: arguments.every]}
        for file, sample in track(files.items(), shift, len(files)):
            if not file.exists():
                write_text(file, json.dumps(measure(shift, split, sample)))
        images = [json.loads(file.read_bytes()) for file in files]
        table[shift] = {variant: summary([image[variant] for image in images], split) for variant in images[0]}
        for variant, row in table[shift].items():
            print(f"{shift:7} {variant:20} {row['miou']:5} mIoU, {row['images']} images, {row['cpu_seconds']} s each")
    write_text(arguments.out / f"{arguments.split}.json", json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
