"""TIFF and GeoTIFF files, with any number of bands."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ..errors import UserError, first_line
from .ground import pixel_size_of, placement
from .large import STRIP_PIXELS, by_strips, is_large, mapped, on_disk, release
from .raster import MAX_PIXELS, Geo, Header, Pixels, Raster, check_size, turned_size

MAX_SAMPLES = 4 * MAX_PIXELS
USUAL_NO_DATA = -9999
"""Taken for no-data in a file that declares no such value."""

_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_NO_DATA_TAG = 42113
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_COLOUR_SPACES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
_PLAIN = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)

for _library in ("tifffile", "imagecodecs"):  # what matters among their warnings is raised too
    logging.getLogger(_library).addHandler(logging.NullHandler())


class SeveralPages(UserError):
    """The file holds more than one image."""


@contextmanager
def _first_page(path: Path) -> Iterator[Any]:
    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            check_size((page.imagewidth, page.imagelength), path)
            if page.size > MAX_SAMPLES:
                raise UserError(f"{path} has more than {MAX_SAMPLES:,} values, the limit. Cut it into tiles.")
            if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file.filehandle.size:
                raise ValueError("it is cut short")
            if page.dtype is None or page.dtype.kind == "c" or page.photometric not in (*_PLAIN, *_COLOUR_SPACES):
                raise ValueError("its samples are neither grey levels, colours nor bands of real numbers")
            yield page
    except UserError:
        raise
    except Exception as error:  # each codec has errors of its own
        reason = "it is damaged or cut short" if isinstance(error, LookupError) else first_line(error)
        raise UserError(f"{path} cannot be read: {reason}. Replace or remove the file.") from None


def read_header(path: Path, bands: Sequence[int] | None) -> Header:
    with _first_page(path) as page:
        turn, layers = _turn(page), _layers(path, page, bands)
        _chosen_bands(path, page, len(layers), bands)
        needs_range = page.dtype not in (np.uint8, bool) and page.photometric in _PLAIN[:3]
        masked = bool(_geo(page) and (_alpha_band(page) is not None or _mask_page(page)))
        gaps = masked or page.dtype.kind in "if" or _NO_DATA_TAG in page.tags
        size = turned_size((page.imagewidth, page.imagelength), turn)
        return Header(size, turn, needs_range, gaps, bool(_geo(page)), pixel_size_of(_geo(page), size))


def read_placement(path: Path) -> NDArray[np.float64] | None:
    with _first_page(path) as page:
        return placement(_geo(page) or ())


def read_raster(path: Path, bands: Sequence[int] | None) -> Raster:
    with _first_page(path) as page:
        layers = _layers(path, page, bands)
        chosen, alpha_band = _chosen_bands(path, page, len(layers), bands), _alpha_band(page)
        if len(layers) > 1:
            samples, alpha = by_strips(lambda *planes: np.dstack(planes), *(_decode(layers[i]) for i in chosen)), None
        else:
            samples = _decode(page)
            alpha = None if alpha_band is None or alpha_band in chosen else samples[:, :, alpha_band]
            if chosen != list(range(samples.shape[2])):
                samples = by_strips(lambda strip: strip[:, :, chosen], samples)
        geo = _geo(page)
        mask = _decode(_mask_page(page))[:, :, 0] if geo and _mask_page(page) else None
        holds_data = partial(_holds_data, page.tags.valueof(_NO_DATA_TAG))
        valid = by_strips(holds_data, samples, alpha if geo else None, mask)
        palette, stretch = None, 1.0
        if page.photometric == PHOTOMETRIC.PALETTE:
            palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
            samples = samples.astype(np.uint8) if samples.dtype == bool else samples
        elif page.photometric in _COLOUR_SPACES and not bands:
            samples = _as_rgb(page, samples)
        else:
            samples, stretch = _as_brightness(page, samples)
        raster = Raster(
            samples, alpha, palette, None if valid.all() else valid, geo, page.compression in _JPEG, stretch
        )
        return raster.turned(_turn(page))


def _decode(page: Any) -> NDArray[Any]:
    """H×W×C, whether the file holds its bands pixel by pixel or one after the other."""
    if is_large(_sides(page)):
        return _decode_large(page)
    return _bands_last(page.asarray(squeeze=False, maxworkers=1))


def _decode_large(page: Any) -> NDArray[Any]:
    """Into a temporary file, one tile or strip at a time."""
    if page.is_final:  # the file holds the samples as they are, perhaps all in one strip
        with Path(page.parent.filehandle.path).open("rb") as file:
            stored = mapped(file, page.shaped, page.dtype.newbyteorder(page.parent.byteorder), page.dataoffsets[0])
        return by_strips(lambda strip: strip.astype(page.dtype), _bands_last(stored))
    planes = on_disk(page.shaped, page.dtype)
    for segment, (plane, _, top, left, _), shape in page.segments(maxworkers=1, buffersize=STRIP_PIXELS):
        part = planes[plane, 0, top : top + shape[1], left : left + shape[2]]
        part[:] = page.nodata if segment is None else segment[0, : part.shape[0], : part.shape[1]]
        if left + shape[2] >= page.imagewidth:
            release()
    return _bands_last(planes)


def _bands_last(planes: NDArray[Any]) -> NDArray[Any]:
    return planes[0, 0, :] if len(planes) == 1 else np.moveaxis(planes[:, 0, :, :, 0], 0, 2)


def _layers(path: Path, page: Any, bands: Sequence[int] | None) -> list[Any]:
    """The pages of the file's one image. Microscopes store a band on each, so `bands` counts those of a grey file."""
    file = page.parent
    full_size = (other for other in file.pages if other.imagewidth >= page.imagewidth and not other.is_mask)
    pages = list(islice(full_size, max(2, *bands) if bands else 2))
    if len(pages) == 1 and page.imagedepth == 1 and (file.imagej_metadata or {}).get("images", 1) == 1:
        return pages
    if bands and page.samplesperpixel == 1 < len(pages):
        axes = file.series[0].axes.rstrip("YXS")
        if len(axes) < 2 and axes != "T" and (axes != "Z" or file.is_imagej):  # ImageJ calls any pages slices
            return pages
    raise SeveralPages(
        f"{path} has several pages. Save each slice of a z-stack or a time series as a file of its own. If the pages "
        "are one image's channels, choose them with `bands` in the data file; if they are a mask's classes, merge "
        "them into one page with a value for each class."
    )


def _alpha_band(page: Any) -> int | None:
    last_is_alpha = page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
    return page.samplesperpixel - 1 if last_is_alpha else None


def _mask_page(page: Any) -> Any:
    return next((other for other in page.parent.pages[1:2] if other.is_mask and other.shape[:2] == _sides(page)), None)


def _sides(page: Any) -> tuple[int, int]:
    return page.imagelength, page.imagewidth


def _chosen_bands(path: Path, page: Any, layers: int, bands: Sequence[int] | None) -> list[int]:
    count = page.samplesperpixel * layers
    if bands:
        if max(bands) > count:
            raise UserError(
                f"{path} has no band {max(bands)}: it has {count}, counted from 1. Correct `bands` in the data file, "
                "or use files with the bands that it names."
            )
        return [band - 1 for band in bands]
    colours = count - (_alpha_band(page) is not None)
    if colours not in (1, 3) and (colours, page.photometric) != (4, PHOTOMETRIC.SEPARATED):
        raise UserError(
            f"{path} has {count} bands, and a model sees one or three. Choose them in the data file, as in "
            f"`bands: {[1, 2, 3] if count > 2 else [1]}`; a model keeps the choice that it was trained with."
        )
    return list(range(colours))


def _holds_data(declared: str | None, samples: NDArray[Any], *masks: NDArray[Any] | None) -> NDArray[np.bool_]:
    """A colour may well have one band at 0 or at its largest, so unsigned pixels lack data only if all bands do."""
    no_data = USUAL_NO_DATA if declared is None else float(str(declared).replace(",", "."))
    if samples.dtype.kind in "ub":
        missing = np.full(samples.shape[:2], declared is not None)
        for band in range(samples.shape[2] if declared is not None else 0):
            missing &= samples[:, :, band] == no_data
    elif samples.dtype.kind == "f":  # the type's lowest value is a usual mark too, and is often declared rounded
        with np.errstate(over="ignore"):
            missing = ((samples == no_data) | ~(np.abs(samples) < min(1e38, float(np.finfo(samples.dtype).max)))).any(2)
    else:
        missing = (samples == no_data).any(2)
    for mask in masks:
        if mask is not None:
            missing |= ~(mask > 0)
    return np.asarray(~missing)


def _as_brightness(page: Any, samples: NDArray[Any]) -> tuple[NDArray[Any], float]:
    # tifffile itself marks an array of booleans as min-is-white, without inverting it.
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not (samples.dtype == bool and page.is_shaped)
    if samples.dtype.kind != "u":
        return ((1 - samples if samples.dtype.kind == "f" else ~samples) if inverted else samples), 1
    top = 2 ** int(np.max(page.bitspersample)) - 1
    samples = top - samples if inverted else samples
    return (samples * (255 // top), 255 // top) if top < 16 else (samples, 1)


def _as_rgb(page: Any, samples: NDArray[Any]) -> Pixels:
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG:  # its decoder has converted it
        return samples
    in_bytes = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    image = Image.frombytes(_COLOUR_SPACES[page.photometric], _sides(page)[::-1], in_bytes.tobytes())
    return np.asarray(image.convert("RGB"))


def _geo(page: Any) -> Geo | None:
    tags = [page.tags[code] for code in _GEO_TAGS if code in page.tags]
    return tuple((tag.code, int(tag.dtype), tag.count, tag.value) for tag in tags) or None


def _turn(page: Any) -> int:
    """A GeoTIFF is placed as it is stored."""
    turn = page.tags.valueof("Orientation", 1)
    return int(turn) if turn in range(1, 9) and not _geo(page) else 1


def write_geotiff(
    path: Path, values: NDArray[Any], geo: Geo, palette: Pixels | None = None, no_data: int | None = None
) -> None:
    """Write H×W `values` so that they lie on the image that `geo` came from. `palette` is a colour for each value."""
    tags = [
        (code, kind, count, value.encode() if isinstance(value, str) else value, True)
        for code, kind, count, value in [*geo, *([] if no_data is None else [(_NO_DATA_TAG, 2, 0, str(no_data))])]
    ]
    colours = None
    if palette is not None:
        colours = np.zeros((3, 256**values.itemsize), np.uint16)
        colours[:, : len(palette)] = palette.T.astype(np.uint16) * 257
    tifffile.imwrite(path, values, colormap=colours, compression="zlib", extratags=tags, metadata=None)


def write_class_names(path: Path, names: Mapping[int, str], comment: str) -> None:
    """The name of each value. A TIFF has no place for them, so GDAL reads them from this `.aux.xml` file beside it."""
    root = Element("PAMDataset")
    SubElement(SubElement(root, "Metadata"), "MDI", key="COMMENT").text = comment
    categories = SubElement(SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for value in range(max(names) + 1):
        SubElement(categories, "Category").text = names.get(value, "")
    ElementTree(root).write(path, "utf-8")
