"""The text as a second teacher, of known reliability, beside the moving average."""

from typing import TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from copt_uda.models.layers import resize, to_pixels
from copt_uda.precision import no_autocast, true_float32, widen

from .teachers import MovingAverage, Teacher

RIDGE = 2e-4
FLOOR = 1e-3
SHARPEN = 2
"""A least-squares fit blurs the text's probabilities, and this power undoes that."""


class Lesson(TypedDict):
    """What the text made of a few source and target images."""

    weight: float
    """From 0, not at all, to 1, alone."""
    confusion: Tensor
    """K×K: of each true class's pixels, the share that the text calls each class."""
    lacking: Tensor
    """K flags, for the classes that the text alone teaches, as no label holds them."""
    crops: list[tuple[Tensor, Tensor]]
    """Target crops, as 3×H×W bytes, each with the text's K×h×w probabilities. Those are 0 where it has no data."""
    masks: list[Tensor]
    """For the report: the text's classes in the first few of the target's parts."""


def text_probabilities(features: Tensor, readout: Tensor) -> Tensor:
    """N×K×h×w: what the text would say, going by the encoder's last map."""
    fitted = torch.einsum("nchw,ck->nkhw", F.normalize(widen(features), dim=1), readout)
    return F.normalize(fitted.clamp_min(FLOOR) ** SHARPEN, p=1, dim=1)


class TextTeacher(Teacher, nn.Module):
    """Scores class k by log M[k] + w · log (C · T)[k], with M the average's probabilities and T the text's.

    Where the text cannot tell classes apart, their rows of its confusion matrix C are alike, and its term cancels.
    CLIP is too slow to see every crop, so T is a linear map of the average's features, fitted to the lesson's crops.
    """

    readout: Tensor
    confusion: Tensor
    lacking: Tensor

    def __init__(self, average: MovingAverage, classes: int, batch_size: int):
        nn.Module.__init__(self)
        self.average, device = average, average.network.mean.device
        self.batch_size = batch_size
        self.lesson: Lesson | None = None
        self.register_buffer("readout", torch.zeros(average.network.encoder.widths[-1], classes, device=device))
        self.register_buffer("confusion", torch.zeros(classes, classes, device=device), persistent=False)
        self.register_buffer("lacking", torch.zeros(classes, 1, 1, device=device), persistent=False)

    @property
    def weight(self) -> float:
        return self.lesson["weight"] if self.lesson else 0.0

    def get_extra_state(self) -> Lesson | None:
        return self.lesson

    def set_extra_state(self, lesson: Lesson | None) -> None:
        self.lesson = lesson
        if lesson:
            self.confusion.copy_(lesson["confusion"])
            self.lacking.copy_(lesson["lacking"][:, None, None])

    def update(self, steps_done: int) -> None:
        self.average.update(steps_done)
        if self.lesson and self.lesson["crops"]:
            self._fit(self.lesson["crops"])
            self.lesson["crops"] = []

    def probabilities(self, images: Tensor) -> Tensor:
        if not self.weight:
            return self.average.probabilities(images)
        logits, features = self.average.network.predict_with_features(images)
        with no_autocast(images.device):
            text = text_probabilities(features, self.readout)
            likelihoods = resize(torch.einsum("kj,njhw->nkhw", self.confusion, text), logits.shape[2:])
            joined = widen(logits).add_(likelihoods.log_(), alpha=self.weight / (1 - self.weight)).softmax(1)
            if self.lesson and self.lesson["lacking"].any():  # the average has learnt never to choose these
                alone = resize(text * self.lacking, logits.shape[2:])
                joined = alone + (1 - alone.sum(1, keepdim=True)) * joined
            return joined

    @torch.no_grad()
    def _fit(self, crops: list[tuple[Tensor, Tensor]]) -> None:
        """Ridge regression, from the unit feature vector of each position to the text's probabilities there."""
        network, device = self.average.network, self.readout.device
        inputs, targets = [], []
        with true_float32():
            for first in range(0, len(crops), self.batch_size):  # whole batches, as batch norm may go by them
                batch = [crops[(first + i) % len(crops)] for i in range(self.batch_size)]
                images, probabilities = (torch.stack(part).to(device) for part in zip(*batch, strict=True))
                features = network.last_features(network.normalise(images), network.encoder)
                shares = F.adaptive_avg_pool2d(probabilities.float(), (features.shape[2], features.shape[3]))
                has_data = shares.sum(1) > 0.5
                inputs.append(to_pixels(F.normalize(features, dim=1))[has_data])
                targets.append(to_pixels(shares)[has_data])
            x, y = torch.cat(inputs), torch.cat(targets)
            penalty = RIDGE * max(len(x), 1) * torch.eye(x.shape[1], device=device)
            self.readout.copy_(torch.linalg.solve(x.T @ x + penalty, x.T @ y))
