"""Using a trained model."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile
from torch import Tensor

from ..devices import pick_device
from ..errors import UserError
from ..io.images import Picture, Pixels, array_picture, check_size, from_pil, read_picture
from ..models.layers import resize
from ..precision import true_float32
from .export import export_onnx
from .masks import Labels, Mask, no_class_value, to_values
from .model_file import Model, load_model
from .preprocessing import Preprocessing, fitted_size, resize_image

ImageLike = str | Path | Image.Image | NDArray[Any]
_LOGITS_AT_ONCE = 2**25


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
    ) -> "Segmenter":
        """`location` is a run folder, a `model.safetensors`, or a published checkpoint.

        `size` replaces the width and height that images are resized to fit. `native` leaves them as they are.
        """
        chosen = pick_device(device)
        model = load_model(location)
        if size:
            rule = model.preprocessing
            # A model that takes its images whole gets windows, as these may now be of any size.
            changes = {"size": None if size == "native" else size, "window": rule.window or max(rule.size or (512,))}
            model.preprocessing = Preprocessing.parse(rule.model_dump() | changes, "The size cannot be used")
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

    def read(self, image: ImageLike) -> Pixels:
        return self.read_picture(image).pixels

    def read_picture(self, image: ImageLike) -> Picture:
        bands, value_range = self.model.preprocessing.bands, self.model.preprocessing.ranges
        if isinstance(image, TiffImageFile) and image.filename and not image.tell() and (bands or image.tile):
            image = os.fsdecode(image.filename)  # Pillow knows neither bands nor no-data
        if isinstance(image, str | Path):
            return read_picture(Path(image), value_range, bands)
        if isinstance(image, Image.Image):
            check_size(image.size, "The image")
            return Picture(from_pil(image, value_range))
        array = np.asarray(image)
        if bands and array.ndim == 3 and array.shape[2] >= max(*bands, 4):
            array = array[:, :, [band - 1 for band in bands]]
        if array.ndim not in (2, 3) or array.shape[2:] > (4,) or not array.size:
            raise UserError(f"An image array is H×W, H×W×3 (RGB) or H×W×4, not {array.shape}.")
        check_size((array.shape[1], array.shape[0]), "The array")
        return array_picture(array, value_range)

    def predict_indices(self, image: Pixels, size: tuple[int, int] | None = None) -> Pixels:
        """Each pixel's class index, at `size` (width, height) or the image's."""
        return self.label(image, size).indices

    @torch.no_grad()
    def label(self, image: Pixels, size: tuple[int, int] | None = None, *, confidence: bool = False) -> Labels:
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
