"""Class features in two dimensions, the trained encoder beside the pretrained one."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError
from copt_uda.inference.segmenter import Segmenter, enough_memory
from copt_uda.io.images import Range
from copt_uda.models.encoder import Encoder
from copt_uda.progress import track

from ..data.listing.split import Split
from ..report.plots import class_legend, hex_colours, new_figure, save_png
from .scores import read_as_predicted

MOST_IMAGES = 500
MOST_SIDE = 2048


@torch.no_grad()
@enough_memory()
def class_features(
    segmenter: Segmenter, encoders: list[Encoder], split: Split, value_range: Range | None
) -> tuple[list[NDArray[np.float32]], list[int]]:
    """For each encoder, the mean feature of each class in each image; and the class of each such point."""
    network = segmenter.model.network
    points: list[list[torch.Tensor]] = [[] for _ in encoders]
    indices: list[int] = []
    samples = split.samples[:: -(-len(split.samples) // MOST_IMAGES)]
    for sample in track(samples, "Encoding", len(samples)):
        picture = read_as_predicted(sample, segmenter.model.preprocessing, value_range)
        whole = segmenter.network_input(picture.pixels, picture.pixel_size)
        images = network.normalise(whole[:, :, :MOST_SIDE, :MOST_SIDE])
        maps = [network.last_features(images, encoder)[0].cpu() for encoder in encoders]
        labels = split.read_label(sample)
        for axis in range(2):  # the label at the centre of each feature-map position
            seen = labels.shape[axis] * images.shape[2 + axis] / whole.shape[2 + axis]
            positions = maps[0].shape[1 + axis]
            labels = labels.take(((np.arange(positions) + 0.5) * seen / positions).astype(int), axis)
        for index in np.unique(labels[labels != IGNORE]).tolist():
            indices.append(index)
            for means, features in zip(points, maps, strict=True):
                means.append(features[:, torch.from_numpy(labels == index)].mean(1))
    if len(indices) < 4:
        raise UserError(f"{split.name} gives only {len(indices)} class features, too few for a t-SNE. Add images.")
    return [torch.stack(means).numpy() for means in points], indices


def draw_tsne(segmenter: Segmenter, pretrained: Encoder, split: Split, value_range: Range | None, path: Path) -> None:
    encoders = {"Pretrained encoder": pretrained, "Trained encoder": segmenter.model.network.encoder}
    features, indices = class_features(segmenter, list(encoders.values()), split, value_range)
    colours = np.array(hex_colours(split.classes))[indices]
    with new_figure(12, 5.2) as figure:
        for axes, title, points in zip(figure.subplots(1, 2), encoders, features, strict=True):
            tsne = TSNE(perplexity=min(30, (len(indices) - 1) / 3), metric="cosine", random_state=0)
            axes.scatter(*tsne.fit_transform(points).T, c=colours, s=14, linewidths=0)
            axes.set(title=title, xticks=[], yticks=[])
        figure.supxlabel(f"t-SNE of {split.name}. A point is one class's mean feature in one image.", fontsize=9)
        class_legend(figure, split.classes)
        save_png(figure, path)
