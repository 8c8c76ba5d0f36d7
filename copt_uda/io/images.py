"""Reading images of any usual kind as upright 8-bit RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import UserError, first_line

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 150_000_000

Pixels = NDArray[np.uint8]
Range = tuple[float, float]
"""The values that stand for black and white in images deeper than 8 bits."""

_FORMATS = ["PNG", "JPEG", "TIFF", "BMP", "WEBP"]
_PNG_DEPTH_OFFSET = 24


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open a file, reading only its header. Failures, in the block too, become a message naming it."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            check_size(image.size, path)
            yield image
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except FileNotFoundError:
        raise UserError(f"There is no file {path}.") from None
    except (OSError, SyntaxError, ValueError, cv2.error) as error:
        reason = (
            "it is not a PNG, JPEG, BMP or WebP image, or a TIFF of 8 or 16 bits or 32-bit grey"
            if isinstance(error, UnidentifiedImageError)
            else first_line(error)
        )
        raise UserError(f"{path} cannot be read: {reason}. Replace or remove the file.") from None


def check_size(size: tuple[int, int], origin: object) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large(origin)


def _too_large(origin: object) -> UserError:
    return UserError(f"{origin} has more than {MAX_PIXELS:,} pixels, the limit. Cut it into tiles.")


def exif_turn(image: Image.Image) -> int:
    """The EXIF orientation, from 1 (none) to 8. Those from 5 swap the sides."""
    if image.format == "PNG" and "exif" not in image.info:  # looking further would decode it
        return 1
    turn = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(turn) if turn in range(1, 9) else 1


def orientation(image: Image.Image) -> int:
    """The turn that the decoded pixels still need. TIFF decoders make it themselves."""
    return 1 if image.format == "TIFF" else exif_turn(image)


def upright(array: NDArray[Any], turn: int) -> NDArray[Any]:
    if turn >= 5:
        array = array.swapaxes(0, 1)
    rows, columns = (-1 if turn in (3, 4, 7, 8) else 1), (-1 if turn in (2, 3, 6, 7) else 1)
    return np.ascontiguousarray(array[::rows, ::columns])


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Width and height."""
    return (image.height, image.width) if orientation(image) >= 5 else image.size


def _file_of(image: Image.Image) -> str:
    return getattr(image, "filename", "")


def is_deep(image: Image.Image) -> bool:
    """Whether the samples have more than 8 bits. Pillow calls deep colour images plain RGB."""
    if image.format == "PNG" and _file_of(image):
        return bool(np.fromfile(_file_of(image), np.uint8, 1, offset=_PNG_DEPTH_OFFSET)[0] > 8)
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)) > 8)
    return image.mode.startswith(("I", "F"))


def decode(image: Image.Image) -> NDArray[Any]:
    """The samples at their full depth, not yet upright: H×W for grey, otherwise H×W×3 RGB."""
    if image.mode == "L" or image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if not (_file_of(image) and is_deep(image)):
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_BGR | cv2.IMREAD_IGNORE_ORIENTATION
    samples = cv2.imdecode(np.fromfile(_file_of(image), np.uint8), flags)
    if samples is None:
        raise OSError("its pixels are damaged or cut short")
    return samples[:, :, ::-1]


def to_rgb(samples: NDArray[Any], deep_range: Range | None = None) -> Pixels:
    """H×W or H×W×C samples as H×W×3 bytes. Deep ones are scaled from `deep_range`."""
    if samples.ndim == 3:
        samples = samples[:, :, :3] if samples.shape[2] >= 3 else samples[:, :, 0]
    if samples.dtype != np.uint8:
        scaled = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
        black, white = deep_range or _full_range(float(scaled.max()), samples.dtype)
        scaled -= black
        scaled *= 255 / (white - black)
        samples = scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)
    return np.ascontiguousarray(samples) if samples.ndim == 3 else np.repeat(samples[:, :, None], 3, axis=2)


def _full_range(brightest: float, dtype: np.dtype[Any]) -> Range:
    """For want of a known range: that of the fewest bits, from 8 up, that hold the image."""
    if dtype.kind in "fb" and brightest <= 1:
        return 0, 1
    return 0, 2 ** max(int(brightest).bit_length(), 8) - 1


def from_pil(image: Image.Image, deep_range: Range | None = None) -> Pixels:
    return upright(to_rgb(decode(image), deep_range), orientation(image))


def read_image(path: Path, deep_range: Range | None = None) -> Pixels:
    with open_image(path) as image:
        return from_pil(image, deep_range)
