"""What a user would train instead: python benchmarks/shifts/unet.py DATA.yaml OUT DEVICE

A segmentation_models.pytorch U-Net on an ImageNet ResNet-18, trained on the source with cross-entropy, Dice and
colour jitter. It gets the default recipe's working size, crops and precision, and predicts whole images.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import timm
import torch
import torch.nn.functional as F
from torchvision.transforms import v2

from copt_uda.classes import IGNORE
from copt_uda.inference.preprocessing import resize_image
from copt_uda.precision import has_bfloat16
from copt_uda.train import make_config
from copt_uda.train.config.plan import architecture_of
from copt_uda.train.data.sampling.loader import Loader
from copt_uda.train.planning.inputs import read_inputs
from copt_uda.train.scoring.scores import class_scores, confusion_matrix, mean_iou

RATE, BATCH = 5e-4, 4
STEPS = 750
"""As many as one AVX2 core makes in the time of the default's steps."""


def main(data_file: Path, out: Path, device: torch.device) -> None:
    torch.manual_seed(0)
    request = make_config("own-data-cpu", data=data_file, method="source-only", batch_size=BATCH)
    plan, data, _ = read_inputs(request, device, None, None)
    count = len(data.classes)
    ours = architecture_of(plan).build(count).to(device)  # for the loader, and its ImageNet normalisation
    loader, jitter = Loader(plan, data, ours), v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    network = smp.Unet("resnet18", encoder_weights=None, classes=count)
    network.encoder.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict())
    network.to(device, memory_format=torch.channels_last)
    optimizer, dice = (
        torch.optim.AdamW(network.parameters(), fused=True),
        smp.losses.DiceLoss("multiclass", ignore_index=IGNORE),
    )

    def logits_of(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            return network(ours.normalise(images.to(device))).float().contiguous()

    start = time.monotonic()
    for step in range(STEPS):
        images, spent = loader.batch(step).images, step / STEPS
        crops = torch.stack([jitter(image) for image in images.source]).to(device, non_blocking=True)
        logits, labels = logits_of(crops), images.labels.to(device, non_blocking=True).long()
        optimizer.param_groups[0]["lr"] = RATE * min(spent / 0.04, 1) * (1 - spent)
        optimizer.zero_grad()
        (
            F.cross_entropy(logits, labels, ignore_index=IGNORE, reduction="none").mean() + dice(logits, labels)
        ).backward()
        optimizer.step()
    seconds = time.monotonic() - start

    network.eval().requires_grad_(False)
    confusion = np.zeros((count, count + 1), np.int64)
    for index, sample in enumerate(data.val.split.samples):
        copy, labels = loader.decoded(data.val, index), data.val.split.read_label(sample)
        (width, height), image = copy.size, torch.tensor(resize_image(copy.image, copy.size)).permute(2, 0, 1)[None]
        logits = logits_of(F.pad(image.float(), (0, -width % 32, 0, -height % 32), "reflect"))[:, :, :height, :width]
        rows = F.interpolate(logits, labels.shape, mode="bilinear")[0].max(0).indices
        confusion += confusion_matrix(labels, rows.byte().cpu().numpy(), count)
    iou = class_scores(confusion, data.classes)["iou"]
    out.mkdir(exist_ok=True)
    (out / "metrics.json").write_text(json.dumps({"miou": mean_iou(iou), "iou": iou, "seconds": seconds}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), torch.device(sys.argv[3]))
