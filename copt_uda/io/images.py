"""Reading images of any usual kind as upright 8-bit RGB."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import UserError, first_line
from . import tiff
from .depth import Range, Ranges, to_rgb
from .ground import pixel_size_of
from .raster import MAX_PIXELS, Geo, Header, Pixels, PixelSize, Raster, check_size, too_large, turned_size

__all__ = ["Pixels", "Range"]

RARE_SUFFIXES = (".gif", ".ppm", ".pgm")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", *RARE_SUFFIXES)

_FORMATS = ["PNG", "JPEG", "BMP", "WEBP", "GIF", "PPM"]
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_DEPTH_OFFSET = 24

# Pillow warns of images that are within our limit, and of those that we refuse in our own words.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", f".*limit of {MAX_PIXELS} pixels", Image.DecompressionBombWarning)


class Picture(NamedTuple):
    pixels: Pixels
    """H×W×3. Pixels without data are black."""
    valid: NDArray[np.bool_] | None = None
    """Which pixels hold data, unless all do."""
    geo: Geo | None = None
    pixel_size: PixelSize | None = None


def read_picture(path: Path, value_range: Ranges = None, bands: Sequence[int] | None = None) -> Picture:
    """`bands` are those of a TIFF, counted from 1."""
    raster = read_raster(path, bands)
    pixels = to_rgb(raster.colours(), value_range, raster.valid, path)
    return Picture(pixels, raster.valid, raster.geo, pixel_size_of(raster.geo, pixels.shape[1::-1]))


def from_array(samples: NDArray[Any], value_range: Ranges = None, bands: Sequence[int] | None = None) -> Picture:
    """Of H×W or H×W×C samples. Those that are not finite are no-data."""
    if bands and samples.ndim == 3 and samples.shape[2] >= max(*bands, 4):
        samples = samples[:, :, [band - 1 for band in bands]]
    if samples.ndim not in (2, 3) or samples.shape[2:] > (4,) or not samples.size:
        raise UserError(f"An image array is H×W, H×W×3 (RGB) or H×W×4, not {samples.shape}.")
    check_size((samples.shape[1], samples.shape[0]), "The array")
    finite = np.isfinite(np.atleast_3d(samples)[:, :, :3]).all(2) if samples.dtype.kind == "f" else None
    valid = None if finite is None or finite.all() else np.asarray(finite)
    return Picture(to_rgb(samples, value_range, valid), valid)


def from_pil(image: Image.Image, value_range: Ranges = None, bands: Sequence[int] | None = None) -> Picture:
    """Pillow cuts 16-bit colours to 8 bits, and knows neither bands nor no-data, so such a file is read afresh."""
    file, is_tiff = os.fsdecode(getattr(image, "filename", "")), image.format == "TIFF"
    pixel_size = None
    if file and (is_tiff or image.format == "PNG") and not image.tell():
        with suppress(tiff.SeveralPages):  # the image is one of them
            if (is_tiff and (bands or getattr(image, "tile", None))) or read_header(Path(file)).needs_range:
                return read_picture(Path(file), value_range, bands)
            pixel_size = read_header(Path(file)).pixel_size
    check_size(image.size, "The image")
    raster = _decode(image).turned(1 if is_tiff else _exif_turn(image))  # Pillow turns a TIFF itself
    return Picture(to_rgb(raster.colours(), value_range), pixel_size=pixel_size)


def read_header(path: Path, bands: Sequence[int] | None = None) -> Header:
    start = _start_of(path)
    if start.startswith(_TIFF_STARTS):
        return tiff.read_header(path, bands)
    with _opened(path) as image:
        turn = _exif_turn(image)
        return Header(turned_size(image.size, turn), turn, _is_16_bit_png(image, start) or image.mode[0] in "IF")


def read_raster(path: Path, bands: Sequence[int] | None = None) -> Raster:
    """The upright samples, at their full depth."""
    start = _start_of(path)
    if start.startswith(_TIFF_STARTS):
        return tiff.read_raster(path, bands)
    with _opened(path) as image:
        turn, stretch = _exif_turn(image), _stretch(image)
        if _is_16_bit_png(image, start) and image.mode[0] != "I":  # Pillow would cut it to 8 bits
            raster = _split_alpha(imagecodecs.png_decode(path.read_bytes()))
        else:
            raster = _decode(image)
        lossy = image.format in ("JPEG", "MPO") or (image.format == "WEBP" and _is_lossy_webp(path.read_bytes()))
        return replace(raster, lossy=lossy, stretch=stretch).turned(turn)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_PNG_DEPTH_OFFSET + 1)
    except FileNotFoundError:
        dead_link = f" It is a link to {path.readlink()}, which is missing." if path.is_symlink() else ""
        raise UserError(f"There is no file {path}.{dead_link}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Open a file, reading only its header. Failures, in the block too, become a message naming it."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            check_size(image.size, path)
            yield image
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "it is not a PNG, JPEG, TIFF, BMP, WebP, GIF, PPM or PGM image" if unknown else first_line(error)
        raise UserError(f"{path} cannot be read: {reason}. Replace or remove the file.") from None


def _exif_turn(image: Image.Image) -> int:
    if image.format == "PNG" and "exif" not in image.info:  # looking further would decode it
        return 1
    turn = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(turn) if turn in range(1, 9) else 1


def _is_16_bit_png(image: Image.Image, start: bytes) -> bool:
    return image.format == "PNG" and start[_PNG_DEPTH_OFFSET] > 8


def _is_lossy_webp(content: bytes) -> bool:
    at = 12
    while content[at : at + 4] not in (b"VP8 ", b"VP8L", b""):
        at += 8 + (int.from_bytes(content[at + 4 : at + 8], "little") + 1) // 2 * 2
    return content[at : at + 4] == b"VP8 "


def _stretch(image: Any) -> float:
    if image.format != "PPM" or image.mode == "1" or image.tile[0].codec_name == "raw":
        return 1
    return float((65535 if image.mode == "I" else 255) / image.tile[0].args[-1])


def _decode(image: Image.Image) -> Raster:
    if image.mode == "P":
        palette = np.array(image.getpalette() or [0, 0, 0], np.uint8).reshape(-1, 3)
        raster = Raster(np.asarray(image)[:, :, None], palette=palette)
        if image.format == "GIF" and (palette == palette[:, :1]).all():  # a GIF can hold grey in no other way
            return Raster(raster.colours()[:, :, :1])
        return raster
    if image.mode == "1":
        return Raster(np.asarray(image.convert("L"))[:, :, None] > 0)
    plain = image.mode in ("L", "LA", "RGB", "RGBA") or image.mode[0] in "IF"
    return _split_alpha(np.atleast_3d(np.asarray(image if plain else image.convert("RGB"))))


def _split_alpha(samples: NDArray[Any]) -> Raster:
    return Raster(samples[:, :, :-1], samples[:, :, -1]) if samples.shape[2] in (2, 4) else Raster(samples)
