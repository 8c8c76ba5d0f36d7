"""How often the intervals hold the truth: python benchmarks/shifts/intervals.py SHIFT [--work FOLDER]

It draws points from the target as copt-ask does with the study's default model, answers them from the true masks, and
compares their intervals with the scores on all pixels. It adds a line to intervals.jsonl.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import numpy as np
from arms import INTERVALS, SHIFTS, recipe
from forms import split_of

from copt_uda.inference.location import find_model
from copt_uda.train.ask.asker import Asker
from copt_uda.train.scoring.evaluation import Evaluation
from copt_uda.train.scoring.intervals import Answered, estimates
from copt_uda.train.scoring.request import Request
from copt_uda.train.scoring.scores import class_scores, confusion_matrix, mean_iou

DRAWS = {100: 50, 300: 200, 1000: 20}
"""For each number of points."""


def simulate(model: Path, data: Path, all_labels: Path, device: str) -> tuple[np.ndarray, dict[int, list[Answered]]]:
    """The confusion matrix of all pixels, and the answered draws."""
    evaluation, truth = (
        Evaluation(Request(find_model(model), None, str(data), {}), device),
        split_of(all_labels, "labelled"),
    )
    asker, masks = Asker(evaluation), []
    asker.cells.look = cache(asker.cells.look)
    for number in range(asker.cells.ends[-1]):
        asker.cells.look(number)
    for index, sample in enumerate(truth.samples):
        predicted = evaluation.segmenter.label(asker.cells.picture(index).pixels).indices
        masks.append((truth.read_label(sample), predicted))

    def answered(count: int, seed: int) -> Answered:
        rows = [(*(mask[y, x] for mask in masks[image]), weight) for image, x, y, weight in asker.points(count, seed)]
        return Answered.of(np.array(rows).T)

    confusion = sum(confusion_matrix(*pair, len(truth.classes)) for pair in masks)
    return confusion, {count: [answered(count, seed) for seed in range(draws)] for count, draws in DRAWS.items()}


def coverage(confusion: np.ndarray, draws: list[Answered], classes) -> dict[str, float]:
    """In percent. The classes' intervals count together."""
    iou, found = class_scores(confusion, classes)["iou"], [estimates(one, classes) for one in draws]
    area = dict(zip(classes.names, 100 * confusion.sum(1) / confusion.sum(), strict=True))

    def held(pairs: list[tuple[list[float] | None, float | None]]) -> float:
        return 100 * float(np.mean([ends[0] <= true <= ends[1] for ends, true in pairs if ends and true is not None]))

    return {
        "miou": held([(one["miou_interval"], mean_iou(iou)) for one in found]),
        "iou": held([(one["iou_interval"][name], iou[name]) for one in found for name in iou]),
        "area": held([(one["area_interval"][name], area[name]) for one in found for name in area]),
        "width": float(np.median([np.ptp(one["miou_interval"]) for one in found])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shift", choices=SHIFTS)
    parser.add_argument("--work", type=Path, default=Path("runs/shifts"), help="the study's")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    shift, work = options.shift, options.work
    data, all_labels = work / f"{shift}-unlabelled.yaml", work / f"{shift}-all.yaml"
    confusion, draws = simulate(work / recipe() / f"{shift}-default-0", data, all_labels, options.device)
    classes = split_of(all_labels, "labelled").classes
    row = {"shift": shift, "recipe": recipe()} | {n: coverage(confusion, own, classes) for n, own in draws.items()}
    with INTERVALS.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    main()
