"""How good the pseudo-labels are as a CamVid run goes: python benchmarks/camvid/trial.py [--set KEY=VALUE]…

For choosing settings: it scores against the target frames' labels, and never opens the validation frames.
It ends with the model's mIoU, as trained and with batch-norm statistics measured anew on unmasked target crops.
"""

import argparse
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from copt_uda import Segmenter
from copt_uda.classes import IGNORE
from copt_uda.models.encoder import BATCH_NORM
from copt_uda.models.network import Network
from copt_uda.train import Config, make_config
from copt_uda.train.data.crops import Cropper
from copt_uda.train.data.loader import Loader, seed_dropout
from copt_uda.train.data.split import Split
from copt_uda.train.method.assemble import build_step
from copt_uda.train.method.processes import Processes
from copt_uda.train.method.teacher import Teacher
from copt_uda.train.planning.inputs import read_inputs
from copt_uda.train.planning.layers import parse_assignments
from copt_uda.train.planning.rules import model_of
from copt_uda.train.scoring.scores import evaluate

CPU = torch.device("cpu")
Crops = list[tuple[Tensor, Tensor]]


def fixed_crops(config: Config, split: Split, network: Network) -> Crops:
    """One random crop of each frame, with its labels, in batches."""
    anywhere = config.model_copy(deep=True)
    anywhere.data.max_class_share = 1.0
    cropper, rng = Cropper(anywhere, network.encoder.mean), np.random.default_rng(0)
    pairs = [cropper.source(split, split.samples[i], None, rng) for i in rng.permutation(len(split.samples))]
    images, labels = (torch.from_numpy(np.stack(part)).split(config.batch_size) for part in zip(*pairs, strict=True))
    return [(network.normalise(x.permute(0, 3, 1, 2)), y) for x, y in zip(images, labels, strict=True)]


@torch.no_grad()
def pseudo_label_line(teacher: Teacher, crops: Crops) -> str:
    labels = torch.cat([labels for _, labels in crops])
    confidence, guesses = torch.cat([teacher.probabilities(images) for images, _ in crops]).max(1)
    right, confident = (
        (guesses == labels)[labels != IGNORE].float(),
        confidence[labels != IGNORE] >= teacher.config.threshold,
    )
    return (
        f"{right.mean():.1%} right; {confident.float().mean():.0%} confident, "
        f"and {right[confident].mean():.0%} of those right"
    )


@torch.no_grad()
def with_statistics_of(crops: Crops, student: Network) -> Network:
    """A copy in which each batch norm that training updates has the mean statistics of `crops`."""
    norms = [isinstance(module, BATCH_NORM) and module.training for module in student.train().modules()]
    network = deepcopy(student).eval()
    for module, updated in zip(network.modules(), norms, strict=True):
        if updated and isinstance(module, BATCH_NORM):
            module.reset_running_stats()
            module.momentum, module.training = None, True
    for images, _ in crops:
        network.predict(images)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="data", help="the folder that holds camvid/")
    parser.add_argument("--every", type=int, default=200, help="steps between looks at the pseudo-labels")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    settings = {"method": "mic", **parse_assignments(options.set), "data.val": "camvid/dusk-train"}
    config, data, text = read_inputs(
        make_config("camvid-day2dusk", data=options.data, settings=settings), CPU, None, None
    )
    assert data.val and not config.init
    step = build_step(config, data.classes, text, CPU)
    crops = fixed_crops(config, data.val.split, step.student)

    for number, batch in enumerate(Loader(config, data, step.student).batches(0, 0)):
        seed_dropout(config.seed, 0, number)
        step(number, batch)
        if step.teacher and (number + 1) % options.every == 0:
            print(f"Step {number + 1}: {pseudo_label_line(step.teacher, crops)}", flush=True)

    networks = {"as trained": step.student, "with target statistics": with_statistics_of(crops, step.student)}
    for name, network in networks.items():
        model = model_of(config, network.eval(), data.classes)
        print(f"mIoU {name}: {evaluate(Segmenter(model), data.val.split, Processes(CPU)).summary(None)['miou']:.1f}")


if __name__ == "__main__":
    main()
