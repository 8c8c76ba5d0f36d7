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

from ..devices import pick_device
from ..errors import UserError
from ..io.depth import ModelRanges, Range
from ..io.images import Picture, Pixels, from_array, from_pil, read_picture
from ..models.layers import resize
from ..models.windows import is_out_of_memory
from ..precision import true_float32
from .export import export_onnx
from .masks import Labels, Mask, no_class_value, to_values
from .model_file import Model, load_model
from .preprocessing import Preprocessing, fitted_size, resize_image

ImageLike = str | Path | Image.Image | NDArray[Any]
_LOGITS_AT_ONCE = 2**25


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
    ) -> "Segmenter":
        """`location` is a run folder, a `model.safetensors`, or a published checkpoint.

        `size` replaces the width and height that images are resized to fit. `native` leaves them as they are.
        `range` states the black and white of 16-bit and floating-point images.
        """
        chosen = pick_device(device)
        model = load_model(location)
        if size:
            rule = model.preprocessing
            # A model that takes its images whole gets windows, as these may now be of any size.
            changes = {"size": None if size == "native" else size, "window": rule.window or max(rule.size or (512,))}
            model.preprocessing = Preprocessing.parse(rule.model_dump() | changes, "The size cannot be used")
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
        return to_values(self.label(picture.pixels).where(picture.valid).indices, self.model.classes)

    @torch.no_grad()
    @enough_memory()
    def probabilities(self, image: ImageLike) -> NDArray[np.float32]:
        """K×H×W, in the order of `classes`. All are 0 where the image has no data."""
        pixels, valid, _ = self.read_picture(image)
        with true_float32():
            logits = torch.cat(list(self.model.logit_bands(self.network_input(pixels))), dim=2)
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
            return read_picture(Path(image), rule.ranges, rule.bands)
        if isinstance(image, Image.Image):
            return from_pil(image, rule.ranges, rule.bands)
        return from_array(np.asarray(image), rule.ranges, rule.bands)

    def read(self, image: ImageLike) -> Pixels:
        return self.read_picture(image).pixels

    def predict_indices(self, image: Pixels) -> Pixels:
        return self.label(image).indices

    @torch.no_grad()
    @enough_memory()
    def label(self, image: Pixels, size: tuple[int, int] | None = None, *, confidence: bool = False) -> Labels:
        """At `size` (width, height), or the image's."""
        width, height = size or image.shape[1::-1]
        images = self.network_input(image)
        with true_float32():
            bands = self.model.logit_bands(images)
            if images.shape[2:] == (height, width):
                parts = [best_labels(band, (band.shape[2], width), confidence) for band in bands]
            else:
                parts = [best_labels(torch.cat(list(bands), dim=2), (height, width), confidence)]
        indices = np.concatenate([part.indices for part in parts])
        levels = [part.confidence for part in parts if part.confidence is not None]
        return Labels(indices, np.concatenate(levels) if levels else None)

    def network_input(self, image: Pixels) -> Tensor:
        """The image after the resize rule, as 1×3×H×W bytes on the model's device."""
        fitted = resize_image(image, fitted_size(image.shape[1::-1], self.model.preprocessing.size))
        return torch.tensor(fitted, device=self.model.network.mean.device).permute(2, 0, 1)[None]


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
