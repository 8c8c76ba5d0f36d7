"""Using a trained model."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from ..devices import pick_device
from ..errors import UserError
from ..io.images import Pixels, check_size, from_pil, read_image, to_rgb
from ..models.layers import resize
from ..precision import true_float32
from .export import export_onnx
from .masks import to_values
from .model_file import Model, load_model
from .preprocessing import fitted_size, resize_image

ImageLike = str | Path | Image.Image | NDArray[Any]
_LOGITS_AT_ONCE = 2**25


class Segmenter:
    """A model with its preprocessing. Validation during training goes through this class too."""

    def __init__(self, model: Model):
        self.model = model

    @classmethod
    def load(cls, location: str | Path, device: str | torch.device = "auto") -> "Segmenter":
        """`location` is a run folder, a `model.safetensors`, or a published checkpoint."""
        chosen = pick_device(device)
        model = load_model(location)
        model.network.to(chosen)
        return cls(model)

    @property
    def classes(self) -> dict[int, str]:
        """The class name for each value in a mask."""
        return dict(zip(self.model.classes.values, self.model.classes.names, strict=True))

    def predict(self, image: ImageLike) -> NDArray[np.unsignedinteger[Any]]:
        """The H×W mask, in the data set's label values, of a file, a PIL image or an RGB or grey array."""
        return to_values(self.predict_rows(self.read(image)), self.model.classes)

    def export(self, path: str | Path, size: tuple[int, int] | None = None) -> float:
        """Write an ONNX model for images of `size` (width, height). Returns its largest error in a logit."""
        return export_onnx(self.model, Path(path), size)

    def read(self, image: ImageLike) -> Pixels:
        deep_range = self.model.preprocessing.range
        if isinstance(image, str | Path):
            return read_image(Path(image), deep_range)
        if isinstance(image, Image.Image):
            check_size(image.size, "The image")
            return from_pil(image, deep_range)
        array = np.asarray(image)
        if array.ndim not in (2, 3) or array.shape[2:] > (4,) or not array.size:
            raise UserError(f"An image array is H×W, H×W×3 (RGB) or H×W×4, not {array.shape}.")
        check_size((array.shape[1], array.shape[0]), "The array")
        return to_rgb(array, deep_range)

    @torch.no_grad()
    def predict_rows(self, image: Pixels, size: tuple[int, int] | None = None) -> Pixels:
        """Each pixel's class as its position in the class set, at `size` (width, height) or the image's."""
        width, height = size or image.shape[1::-1]
        images = self.network_input(image)
        with true_float32():
            bands = self.model.logit_bands(images)
            if images.shape[2:] == (height, width):
                rows = torch.cat([band[0].max(0).indices.byte() for band in bands])
            else:
                rows = _best_class(torch.cat(list(bands), dim=2), (height, width))
        return rows.cpu().numpy()

    def network_input(self, image: Pixels) -> Tensor:
        """The image after the resize rule, as 1×3×H×W bytes on the model's device."""
        fitted = resize_image(image, fitted_size(image.shape[1::-1], self.model.preprocessing.size))
        return torch.tensor(fitted, device=self.model.network.mean.device).permute(2, 0, 1)[None]


def _best_class(logits: Tensor, size: tuple[int, int]) -> Tensor:
    """The argmax of `logits` resized to `size`, a few classes at a time, as all may not fit in memory."""
    best = logits.new_full(size, -torch.inf)
    rows = torch.zeros(size, dtype=torch.uint8, device=logits.device)
    at_once = max(_LOGITS_AT_ONCE // best.numel(), 1)
    for first in range(0, logits.shape[1], at_once):
        for offset, scores in enumerate(resize(logits[:, first : first + at_once].contiguous(), size)[0]):
            rows.masked_fill_(scores > best, first + offset)
            torch.maximum(best, scores, out=best)
    return rows
