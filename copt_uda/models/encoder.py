"""What the networks and the trainer need from an image encoder."""

from abc import ABC, abstractmethod
from typing import Self

from torch import Tensor, nn

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)

BATCH_NORM = nn.modules.batchnorm._BatchNorm


class Encoder(nn.Module, ABC):
    widths: tuple[int, ...]
    """The channels of each feature map, finest first."""
    strides: tuple[int, ...]
    mean: tuple[float, ...] = IMAGENET_MEAN
    """The input normalisation, on the 0 to 255 scale."""
    std: tuple[float, ...] = IMAGENET_STD
    fixed_side: int | None = None
    """For an encoder that takes one size of square only, its side. Other images are resized to it."""
    frozen_statistics = False
    """Whether batch norm goes by its stored statistics in training too, and leaves them as they are."""

    @abstractmethod
    def forward(self, images: Tensor) -> list[Tensor]: ...

    @abstractmethod
    def units(self) -> list[nn.Module]:
        """The repeated parts, in order: what is checkpointed or compiled, one by one."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules() if self.frozen_statistics else ():
            if isinstance(module, BATCH_NORM):
                module.eval()
        return self

    def layers(self) -> list[list[nn.Parameter]]:
        """The parameters, split by depth: a list for each unit, with what feeds it."""
        last_of_unit = {id(list(unit.parameters())[-1]) for unit in self.units()[:-1]}
        layers: list[list[nn.Parameter]] = [[]]
        for parameter in self.parameters():
            layers[-1].append(parameter)
            if id(parameter) in last_of_unit:
                layers.append([])
        return layers

    def mixes_samples(self) -> bool:
        """Whether, in training, an image's features can depend on the rest of its batch."""
        return any(isinstance(module, BATCH_NORM) for module in self.modules())
