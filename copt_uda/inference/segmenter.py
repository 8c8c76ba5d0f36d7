"""Using a trained model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from ..data_file import Framing
from ..devices import pick_device
from ..errors import UserError
from ..io.depth import ModelRanges, Range
from ..io.images import Picture, Pixels, from_array, from_pil, read_picture
from ..io.large import new_array, release
from ..io.raster import PixelSize
from ..models.layers import resize
from ..models.windows import is_out_of_memory, resized_bands
from ..precision import true_float32
from .export import export_onnx
from .masks import Labels, Mask, no_class_value, to_values
from .model_file import Model, load_model
from .preprocessing import resize_image

ImageLike = str | Path | Image.Image | NDArray[Any]
_LOGITS_AT_ONCE = 2**25
_LABELS_AT_ONCE = 2**19


@contextmanager
def enough_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        where = "GPU" if isinstance(error, torch.OutOfMemoryError) else "computer"
        way_out = "use the CPU with --device cpu" if where == "GPU" else "cut the image into tiles"
        raise UserError(
            f"The {where} has too little free memory to predict, even one window at a time. Close other programs "
            f"that use it, or {way_out}."
        ) from None


class Segmenter:
    """A model with its preprocessing. Validation during training goes through this class too."""

    def __init__(self, model: Model):
        self.model = model

    @classmethod
    def load(
        cls,
        location: str | Path,
        device: str | torch.device = "auto",
        size: tuple[int, int] | Literal["native"] | None = None,
        range: Range | None = None,
        framing: Framing | None = None,
        scale: float | None = None,
    ) -> "Segmenter":
        """`location` is a run folder, a `model.safetensors`, or a published checkpoint.

        `framing` replaces the model's. Or images are resized to fit `size` (width, height, or `native`), or by `scale`.
        `range` states the black and white of 16-bit and floating-point images.
        """
        chosen = pick_device(device)
        model = load_model(location)
        model.preprocessing = model.preprocessing.rescaled(size, framing, scale)
        if range:
            model.preprocessing = model.preprocessing.with_ranges(ModelRanges.of_stated(range))
        with enough_memory():
            model.network.to(chosen)
        return cls(model)

    @property
    def classes(self) -> dict[int, str]:
        """The class name for each value in a mask."""
        return dict(zip(self.model.classes.values, self.model.classes.names, strict=True))

    @property
    def no_data(self) -> int:
        """What a mask holds where the image has no data. It is no class's value."""
        return no_class_value(self.model.classes)

    def predict(self, image: ImageLike) -> Mask:
        """The H×W mask, in the data set's label values, of a file, a PIL image or an RGB or grey array."""
        picture = self.read_picture(image)
        labels = self.label(picture.pixels, pixel_size=picture.pixel_size).where(picture.valid)
        return to_values(labels.indices, self.model.classes)

    @torch.no_grad()
    @enough_memory()
    def probabilities(self, image: ImageLike) -> NDArray[np.float32]:
        """K×H×W, in the order of `classes`. All are 0 where the image has no data."""
        pixels, valid, _, pixel_size = self.read_picture(image)
        with true_float32():
            logits = torch.cat(list(self.model.logit_bands(self.network_input(pixels, pixel_size))), dim=2)
        result = resize(logits.contiguous(), pixels.shape[:2])[0].softmax(0).float().cpu().numpy()
        if valid is not None:
            result *= valid
        return result

    def export(self, path: str | Path, size: tuple[int, int] | None = None) -> float:
        """Write an ONNX model, for images of one `size` (width, height) if given. Returns its largest logit error."""
        return export_onnx(self.model, Path(path), size).error

    def read_picture(self, image: ImageLike) -> Picture:
        rule = self.model.preprocessing
        if isinstance(image, str | Path):
            picture = read_picture(Path(image), rule.ranges, rule.bands)
        elif isinstance(image, Image.Image):
            picture = from_pil(image, rule.ranges, rule.bands)
        else:
            picture = from_array(np.asarray(image), rule.ranges, rule.bands)
        rule.check(picture.pixel_size, image if isinstance(image, str | Path) else "The image")
        return picture

    def read(self, image: ImageLike) -> Pixels:
        return self.read_picture(image).pixels

    def predict_indices(self, image: Pixels) -> Pixels:
        return self.label(image).indices

    @torch.no_grad()
    @enough_memory()
    def label(
        self,
        image: Pixels,
        size: tuple[int, int] | None = None,
        *,
        confidence: bool = False,
        pixel_size: PixelSize | None = None,
    ) -> Labels:
        """At `size` (width, height), or the image's. The logits of only a few rows are held at a time."""
        width, height = size or image.shape[1::-1]
        images, top = self.network_input(image, pixel_size), 0
        indices = new_array((height, width), np.uint8)
        levels = new_array((height, width), np.float32) if confidence else None
        with true_float32():
            bands = self.model.logit_bands(images)
            for band in resized_bands(bands, images.shape[2], height, max(_LABELS_AT_ONCE // width, 1)):
                rows = slice(top, top := top + band.shape[2])
                indices[rows], band_levels = best_labels(band, (band.shape[2], width), confidence)
                if levels is not None:
                    levels[rows] = band_levels
                release()
        return Labels(indices, levels)

    def network_input(self, image: Pixels, pixel_size: PixelSize | None = None) -> Tensor:
        """The image at its working size, as 1×3×H×W bytes on the model's device."""
        resized = resize_image(image, self.model.preprocessing.working_size(image.shape[1::-1], pixel_size))
        pixels = torch.from_numpy(np.require(resized, requirements=["C", "W"]))
        return pixels.to(self.model.network.mean.device).permute(2, 0, 1)[None]


def best_labels(logits: Tensor, size: tuple[int, int], confidence: bool) -> Labels:
    """Of 1×K×h×w logits resized to `size` (height, width), a few classes at a time, as all may not fit in memory."""
    groups = (some.contiguous() for some in logits.split(max(_LOGITS_AT_ONCE // (size[0] * size[1]), 1), dim=1))
    classes = (scores for some in groups for scores in (some if some.shape[2:] == size else resize(some, size))[0])
    best = next(classes).clone()
    indices, total = torch.zeros_like(best, dtype=torch.uint8), best.clone() if confidence else None
    for index, scores in enumerate(classes, 1):
        indices.masked_fill_(scores > best, index)
        torch.maximum(best, scores, out=best)
        if total is not None:
            torch.logaddexp(total, scores, out=total)
    return Labels(indices.cpu().numpy(), None if total is None else best.sub_(total).exp_().cpu().numpy())
