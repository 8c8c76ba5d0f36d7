"""`model.safetensors`: a network with its architecture, classes and preprocessing."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import save

from ..classes import CITYSCAPES, ClassSet
from ..cli import notice
from ..errors import UserError
from ..io.files import atomic_path, check_format_version
from ..io.large import is_large
from ..models.architecture import Architecture
from ..models.network import Network
from ..models.published import import_student
from ..models.released import upgrade_state
from ..models.state import State, Unfilled, load_exactly, read_file, tensors_in
from ..models.windows import sliding_bands
from ..precision import has_bfloat16
from ..schema import Schema
from .location import METADATA_KEY, MODEL_NAME, description_in, find_model
from .preprocessing import Preprocessing

FORMAT_VERSION = 3
_PIXELS_AT_ONCE = {"cpu": 2**18, "cuda": 2**21}
"""In a batch of windows. More would overflow a CPU's cache."""

PUBLISHED_HRDA = Preprocessing(size=(2048, 1024), window=1024)
PUBLISHED_SINGLE_SCALE = Preprocessing(size=(1024, 512), window=None)


@dataclass
class Model:
    network: Network
    architecture: Architecture
    classes: ClassSet
    preprocessing: Preprocessing
    published: bool = False
    """Imported from a checkpoint that cannot show its classes or preprocessing, which are GTA → Cityscapes'."""
    unseen: tuple[str, ...] = ()
    """The names of the classes that no training label held."""
    trained_points: frozenset[int] = frozenset()
    """A number for each point that this model, or one that it started from, was trained on."""

    def autocast(self) -> torch.autocast:
        """The precision that the model predicts in."""
        device = self.network.mean.device
        return torch.autocast(device.type, torch.bfloat16, enabled=self.preprocessing.bfloat16 and has_bfloat16(device))

    def logit_bands(self, images: torch.Tensor) -> Iterator[torch.Tensor]:
        """Logits of resized RGB images (0 to 255), in bands from top to bottom."""
        network, window = self.network, self.preprocessing.window
        device = images.device

        def run(windows: torch.Tensor) -> torch.Tensor:
            with self.autocast():
                return network.predict(network.normalise(windows))

        @cache
        def of_black(shape: torch.Size) -> torch.Tensor:
            return run(images.new_zeros(1, *shape))

        def predict(windows: torch.Tensor) -> torch.Tensor:
            if is_large(images.shape[2:]) and not windows.any():  # no-data, of which a mosaic may have much
                return of_black(windows.shape[1:]).expand(len(windows), -1, -1, -1)
            return run(windows)

        if window is None:
            return iter([predict(images)])
        batch = max(_PIXELS_AT_ONCE[device.type] // window**2, 1)
        return sliding_bands(predict, images, window, batch, self.preprocessing.overlap_pixels)


class _Description(Schema):
    format_version: int
    architecture: Architecture
    classes: ClassSet
    preprocessing: Preprocessing
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    unseen: tuple[str, ...] = ()
    trained_points: list[int] = []
    checksum: int | None = None
    """Of the tensors. Format 1 has none."""


def _checksum(tensors: State) -> int:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, total)
    return total


def save_model(model: Model, path: Path) -> None:
    tensors = {
        key: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, tensor in model.network.state_dict().items()
    }
    description = _Description(
        format_version=FORMAT_VERSION,
        architecture=model.architecture,
        classes=model.classes,
        preprocessing=model.preprocessing,
        mean=tuple(model.network.mean.flatten().tolist()),
        std=tuple(model.network.std.flatten().tolist()),
        unseen=model.unseen,
        trained_points=sorted(model.trained_points),
        checksum=_checksum(tensors),
    )
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, {METADATA_KEY: description.model_dump_json()}))


def load_model(location: str | Path) -> Model:
    """Load a run folder, a `model.safetensors`, or a published DAFormer, HRDA, MIC or CoPT checkpoint."""
    path = find_model(location)
    state = tensors_in(read_file(path, "a model"))
    description = _read_description(path)
    if path.name == MODEL_NAME and path.with_name("last.pt").exists() and not path.with_name("metrics.json").exists():
        notice(f"{path.parent} has not finished. This is the model of its last checkpoint, which nothing has checked.")
    if description is None:
        architecture, network = import_student(state, path, len(CITYSCAPES))
        preprocessing = PUBLISHED_HRDA if architecture.detail_size else PUBLISHED_SINGLE_SCALE
        return Model(network.eval(), architecture, CITYSCAPES, preprocessing, published=True)
    if description.checksum not in (None, _checksum(state)):
        raise UserError(f"{path} is damaged: its weights are not those that were saved. Fetch or copy it again.")
    with Unfilled():
        network = description.architecture.build(len(description.classes))
    load_exactly(network, upgrade_state(state), path, description.architecture.encoder)
    network.mean.copy_(torch.tensor(description.mean).view(3, 1, 1))
    network.std.copy_(torch.tensor(description.std).view(3, 1, 1))
    classes, rule = description.classes, description.preprocessing
    unseen, points = description.unseen, frozenset(description.trained_points)
    return Model(network.eval(), description.architecture, classes, rule, unseen=unseen, trained_points=points)


def _read_description(path: Path) -> _Description | None:
    if (values := description_in(path)) is None:
        return None
    check_format_version(values.get("format_version"), FORMAT_VERSION, path, "model")
    return _Description.parse(values, f"The description in {path} is damaged")
