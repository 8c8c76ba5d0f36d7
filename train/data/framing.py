"""Whether a run's images are scenes or tiles, and by how much each role is resized."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from copt_uda.data_file import Framing
from copt_uda.errors import UserError
from copt_uda.inference.preprocessing import MAX_SIDE, Scaling, fitting_factor

from ..config.plan import limit_of
from ..config.schema import DataConfig
from .listing.catalogue import Catalogue
from .sampling.survey import Survey

LEAST_TILE_SCALE = 0.5
FEW_IMAGES = 5
SPREAD_IN_ROLE, SPREAD_IN_ALL = 4, 50
"""How many times another's pixels an image may have, and still be taken for a scene."""
MOST_SCENE_PIXELS = 16_000_000
"""Larger images may be mosaics."""


def choose_framing(catalogue: Catalogue, surveys: Mapping[str, Survey], init: Scaling | None) -> tuple[Framing, str]:
    """The framing, and a clause that says why."""
    if catalogue.config.framing:
        return catalogue.config.framing, "as data.framing says"
    if not catalogue.file:
        return "scene", "as in all built-in data sets"
    if catalogue.file.framing:
        return catalogue.file.framing, f"as {catalogue.path} says"
    for survey in surveys.values():
        if len(known := np.flatnonzero(survey.pixel_sizes[:, 0])):
            return "tiles", f"as {survey.split.samples[known[0]].image} has a pixel size"
    if init and init.framing == "tiles":
        return "tiles", "as in the model that the run starts from"
    if not (catalogue.config.size or catalogue.config.source_size) and (doubt := _doubt(surveys)):
        raise UserError(
            f"{doubt}, so these may be scenes or tiles. If each image shows a whole scene, as a camera's frame does, "
            f"add `framing: scene` to {catalogue.path}: all are then fitted to one size. If they are cut from "
            "something larger, such as a map or a slide, add `framing: tiles`: all then keep one scale."
        )
    return "scene", f"as {catalogue.path} has no `framing: tiles`"


def _doubt(surveys: Mapping[str, Survey]) -> str | None:
    """What in the images' sizes suggests tiles. Validation images count with the target's."""
    roles: dict[bool, list[tuple[int, str]]] = {}
    for role, survey in surveys.items():
        for sample, (width, height) in zip(survey.split.samples, survey.sizes.tolist(), strict=True):
            if role != "labelled":
                roles.setdefault(role == "source", []).append((width * height, f"{sample.image} is {width}×{height}"))
    smallest = min(map(min, roles.values()))
    for images in roles.values():
        (pixels, largest), few = max(images), len(images) < FEW_IMAGES
        across_roles = SPREAD_IN_ROLE if few or pixels > MOST_SCENE_PIXELS else SPREAD_IN_ALL
        comparisons = (min(images), SPREAD_IN_ROLE), (smallest, across_roles)
        for (other_pixels, other), spread in comparisons:
            if pixels > spread * other_pixels:
                return f"{largest} and {other}"
        if few and pixels > MOST_SCENE_PIXELS:
            return f"{largest}, and its role has few images"
    return None


@dataclass(frozen=True)
class Typical:
    """The median target and source image. Without a target, the validation or source images stand in for it."""

    size: tuple[float, float] = (2048, 1024)
    pixel_size: float | None = None
    source_size: tuple[float, float] = (2048, 1024)
    source_pixel_size: float | None = None

    @classmethod
    def of(cls, surveys: Mapping[str, Survey]) -> Self:
        roles = [surveys[role] for role in ("target", "val", "source") if role in surveys]
        pixel_size = next(filter(None, map(_median_pixel_size, roles)), None)
        return cls(_median_size(roles[0]), pixel_size, _median_size(roles[-1]), _median_pixel_size(roles[-1]))

    def settings(self, asked: DataConfig, framing: Framing, init: Scaling | None) -> dict[str, Any]:
        """The `data` settings that say how images are resized."""
        if framing == "scene":
            if asked.scale:
                raise UserError("data.scale is for tiles, and these are scenes. Set data.size, or `framing: tiles`.")
            inherited = (init.size or "native") if init and init.framing == "scene" else None
            size = asked.size or inherited or self._size_at(self._scene_scale(asked.crop))
            return {"framing": framing, "size": size, "source_size": asked.source_size or size}
        if asked.source_size:
            raise UserError(
                "data.source_size is for scenes, and these are tiles, which share one scale. If the source's pixels "
                "cover more or less than the target's, give both a `pixel_size` in the data file."
            )
        scale = self._tile_scale(asked, init)
        return {"framing": framing, "size": self._size_at(scale), "source_size": "native", "scale": scale}

    def _scene_scale(self, crop: int) -> float:
        """The short side becomes one to two crops."""
        return min(max(min(self.size), crop), 2 * crop) / min(self.size)

    def _tile_scale(self, asked: DataConfig, init: Scaling | None) -> float:
        if asked.scale or asked.size:
            return asked.scale or fitting_factor(self.size, limit_of(asked.size))
        if init and init.pixel_size and self.pixel_size:
            return self.pixel_size / init.pixel_size
        if init and (init.scale or not init.size):
            return init.scale or 1
        if init and init.size:
            raise UserError(
                f"The model's training images were resized to fit {init.size[0]}×{init.size[1]}, and it records no "
                "factor. Give that as --set data.scale=FACTOR, or add `framing: scene` to the data file."
            )
        target = self.pixel_size or 1
        source = self.source_pixel_size or target
        coarser = max(source, target)
        source_side = min(self.source_size) * source / coarser
        return float(f"{target / coarser * min(max(2 * asked.crop / source_side, LEAST_TILE_SCALE), 1):.6g}")

    def _size_at(self, scale: float) -> tuple[int, ...]:
        return tuple(min(max(round(side * scale), 1), MAX_SIDE) for side in self.size)

    def scaling(self, settled: DataConfig, role: str = "target") -> Scaling:
        """How a role's images are resized. The target's is what the model keeps."""
        size = limit_of(settled.source_size if role == "source" else settled.size)
        scale = settled.scale or fitting_factor(self.size, size)
        pixel_size = self.pixel_size and self.pixel_size / scale
        return Scaling(size=size, framing=settled.framing or "scene", scale=scale, pixel_size=pixel_size)


def _median_size(survey: Survey) -> tuple[float, float]:
    short, long = np.median(np.sort(survey.sizes, axis=1), axis=0).tolist()
    return (long, short) if np.median(survey.sizes[:, 0] - survey.sizes[:, 1]) >= 0 else (short, long)


def _median_pixel_size(survey: Survey) -> float | None:
    """A pixel that is not square counts as the square of its area."""
    sides = np.sqrt(survey.pixel_sizes.prod(1))
    return float(np.median(sides[sides > 0])) if sides.any() else None


def scale_lines(settled: DataConfig, surveys: Mapping[str, Survey], reason: str) -> list[str]:
    """How each role is resized, for a person. An image that cannot be is refused."""
    typical = Typical.of(surveys)
    if settled.framing == "scene":
        lines = [f"Framing: scene, {reason}. --set data.size=WxH or native changes the size that images get."]
    else:
        lines = [f"Framing: tiles, {reason}. --set data.scale=FACTOR changes the target's scale, and the rest follow."]
    for role, survey in surveys.items():
        if role != "labelled":
            lines.append(f"  {role}: {', '.join(_resizing(typical.scaling(settled, role), survey))}")
    return lines


def _resizing(scaling: Scaling, survey: Survey) -> Iterator[str]:
    factors = []
    for i in np.unique(np.hstack([survey.sizes, survey.pixel_sizes]), axis=0, return_index=True)[1].tolist():
        scaling.check(survey.pixel_size(i), survey.split.samples[i].image)
        width, height = survey.sizes[i].tolist()
        factors.append(scaling.working_size((width, height), survey.pixel_size(i))[1] / height)
    yield f"resized by {_span(factors)}"
    heights = survey.pixel_sizes[:, 1]
    if scaling.framing == "scene":
        yield "to fit {}×{}".format(*scaling.size) if scaling.size else "as the size is native"
    elif not scaling.pixel_size:
        yield "pixel for pixel with the other roles"
    else:
        if heights.any():
            yield f"from a pixel size of {_span(heights[heights > 0].tolist())} to {scaling.pixel_size:.3g}"
        if not heights.all():
            yield f"taking {scaling.pixel_size * (scaling.scale or 1):.3g} for images with no `pixel_size`"


def _span(values: list[float]) -> str:
    return "–".join(dict.fromkeys(f"{value:.3g}" for value in (min(values), max(values))))
