"""Masks: one image file for each image, whose values or colours are the classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from copt_uda.classes import IGNORE
from copt_uda.errors import UserError, listing
from copt_uda.io.images import read_header, read_raster
from copt_uda.io.large import by_strips, strips
from copt_uda.io.raster import Header, Pixels, Raster, upright
from copt_uda.io.results import is_replaceable, is_result

from .encoding import Clue, LabelEncoding, Labels, UnknownLabelError

MASK_EVENNESS = 0.8
_LAST_TRAIN_ID = 18
_GREY, _WHITE = 0x010101, 0xFFFFFF


def read(path: Path, encoding: LabelEncoding, image: Header) -> Labels:
    labels = read_mask(path, encoding)
    if image.turn == 1 or read_header(path).turn != 1:  # a mask's own rotation has been applied
        return labels
    if image.turn < 5 or image.size[0] == image.size[1]:
        return labels._replace(indices=encoding.turned_upright(labels.indices, image, path))
    is_upright = labels.indices.shape == image.size[::-1]  # a quarter turn shows in the mask's shape
    return labels if is_upright else labels._replace(indices=upright(labels.indices, image.turn))


def read_mask(path: Path, encoding: LabelEncoding) -> Labels:
    raster = read_raster(path)
    if encoding.threshold:
        return Labels(_thresholded(raster, path, encoding.indices, encoding.threshold))
    if raster.lossy and evenness(raster.samples // 16) < MASK_EVENNESS:
        raise UserError(f"{path} is a JPEG or lossy WebP that looks like a photo, not a mask. Check `labels`.")
    if raster.lossy:
        raise UserError(f"{path} is a JPEG or lossy WebP, whose compression has smoothed it. {_smooth_fix(encoding)}")
    values, palette = _values(raster, path, encoding)
    present = _distinct(values)
    meaning = _colour_meanings(path, present, encoding) if encoding.kind == "colours" else encoding.indices
    no_data = [] if raster.valid is None else _distinct(values, raster.valid)
    stated = [value for value in present if value == value and value not in no_data]  # NaN is no-data too
    if not encoding.ignore_rest and (unknown := [value for value in stated if value not in meaning]):
        raise _refusal(values, unknown, palette is not None, path, encoding)
    table = np.array([meaning.get(value, IGNORE) for value in present], np.uint8)

    def indices_in(strip: NDArray[Any]) -> Pixels:
        if strip.dtype == np.uint8:
            return np.array(Image.fromarray(strip).point([meaning.get(value, IGNORE) for value in range(256)]))
        run_values, lengths = _runs(strip)
        return np.repeat(table[np.searchsorted(present, run_values)], lengths).reshape(strip.shape)

    colours = {} if palette is None else _class_colours(palette, present, table)
    return Labels(by_strips(indices_in, values), _clues(stated, path, encoding), colours)


def histogram(values: Pixels) -> NDArray[np.int64]:
    """How often each of the 256 byte values occurs."""
    return np.array(Image.fromarray(values).histogram(), np.int64)


def evenness(samples: NDArray[Any]) -> float:
    """The share of H×W×C pixels that equal their neighbour: near 1 in masks, and low in photos."""
    some = samples[:: len(samples) // 256 + 1]
    return float((some[:, 1:] == some[:, :-1]).all(2).mean()) if some.shape[1] > 1 else 1.0


def _values(raster: Raster, path: Path, encoding: LabelEncoding) -> tuple[NDArray[Any], Pixels | None]:
    """H×W values, and their palette if they are palette indices."""
    if encoding.kind == "colours":
        if raster.alpha is not None and np.ptp(raster.alpha) and not np.ptp(raster.samples, axis=(0, 1)).any():
            raise UserError(f"{path} holds its mask in the alpha channel. Give its set values such as 0 and 255.")
        shown = raster.colours()
        shown = shown >> 8 if shown.dtype == np.uint16 and shown.shape[2] == 3 else shown
        return by_strips(_packed, shown.clip(0, 255) if shown.dtype != np.uint8 else shown), None
    if raster.palette is not None:
        if _greys_are_meant(raster.samples[:, :, 0], raster.palette, encoding.indices):
            return raster.colours()[:, :, 0], None
        return raster.samples[:, :, 0], raster.palette
    samples = _in_alpha(raster)
    if samples.dtype == bool:
        return samples[:, :, 0] * np.uint8(255 if encoding.indices.get(255, IGNORE) != IGNORE else 1), None
    if encoding.kind != "red" and samples.shape[2] > 1 and (samples != samples[:, :, :1]).any():
        fix = 'Give the classes as colours, as in `classes: {"#ff0000": NAME, …}`.' if encoding.names else encoding.fix
        raise UserError(f"{path} is a colour image, where label values were expected. {fix}")
    return (samples if raster.stretch == 1 else np.rint(samples / raster.stretch).astype(int))[:, :, 0], None


def _colour_meanings(path: Path, present: list[int], encoding: LabelEncoding) -> Mapping[int, int]:
    """The class colours; and in a predicted mask, whose mark an editor may have dropped, its greys as well."""
    colours = encoding.indices
    greys = {_GREY * value: index for value, index in encoding.predicted.items() if value < 256}
    others = set(present) - colours.keys()
    if is_result(path):
        if is_replaceable(path):  # nobody has painted on it
            return greys
        predicted = bool(others & greys.keys()) or set(present) <= greys.keys()
    elif others - {0, _WHITE}:
        predicted = others <= greys.keys() and not colours.keys() & (greys.keys() - {0, _WHITE})
    else:  # beside colours, black and white are more often void
        predicted = bool(others) and set(present) <= {0, _WHITE} and not encoding.ignore_rest and 0 in others
    return {**greys, **colours, 0: greys.get(0, IGNORE)} if predicted else colours


def _greys_are_meant(values: NDArray[Any], palette: Pixels, meaning: Mapping[int, int]) -> bool:
    """An optimiser turns a grey mask into a palette of just the greys that it holds."""
    if (palette != palette[:, :1]).any():
        return False
    used = _distinct(values)
    greys = palette[:, 0].take(used, mode="clip").tolist()
    if len(set(palette[: max(used) + 1, 0].tolist())) <= max(used) or not meaning.keys() >= set(greys):
        return False
    return not meaning.keys() >= set(used) or all(meaning[grey] != IGNORE for grey in greys)


def _in_alpha(raster: Raster) -> NDArray[Any]:
    """The alpha channel if the mask is there, as in a cut-out or a one-colour layer. Otherwise the samples."""
    samples, alpha = raster.samples, raster.alpha
    if alpha is None or 0 < alpha.min() == alpha.max():
        return samples
    blank = not np.ptp(samples) if alpha.any() else samples.min() == 255
    return alpha[:, :, None] if blank or (samples != samples[:, :, :1]).any() or evenness(samples) < 0.5 else samples


def _thresholded(raster: Raster, path: Path, meaning: Mapping[int, int], threshold: float) -> Pixels:
    levels = (_in_alpha(raster) if raster.palette is None else raster.colours()).max(2)
    if levels.dtype != bool and levels.max() == 1 < threshold and not raster.lossy:
        raise UserError(
            f"{path} holds no value above 1, so all of it is below the threshold of {threshold:g}. "
            "Put such masks in a set without one."
        )
    low, high = (np.uint8(index) for _, index in sorted(meaning.items()) if index != IGNORE)
    indices = np.where(levels if levels.dtype == bool else levels >= threshold, high, low)
    ignored = [value for value, index in meaning.items() if index == IGNORE]
    indices[np.isin(levels, ignored) | np.isnan(levels)] = IGNORE
    return indices


def _clues(present: list[Any], path: Path, encoding: LabelEncoding) -> Clue:
    if encoding.raw_ids and len(present) > 2 and all(value <= _LAST_TRAIN_ID or value == 255 for value in present):
        if 255 in present:
            raise UserError(converted_ids(path))
        return Clue.ONLY_TRAIN_IDS
    if encoding.unstated in present and len(present) > 1:
        return Clue.BINARY if present == [0, encoding.unstated] else Clue.USES_VOID
    return Clue.NONE


def converted_ids(path: Path | str) -> str:
    return (
        f"{path} holds train ids (0 to 18, and 255), where its name stands for the data set's original ids. Restore "
        "the labels from the download, or rename the converted ones to end in _labelTrainIds.png."
    )


def _refusal(values: NDArray[Any], unknown: list[Any], indexed: bool, path: Path, encoding: LabelEncoding) -> UserError:
    odd = np.isin(values, unknown)
    even = (values[1:, 1:] == values[:-1, 1:]) & (values[1:, 1:] == values[1:, :-1])
    if len(unknown) > 3 and odd.mean() < 0.5 and np.count_nonzero(even & odd[1:, 1:]) < 0.2 * np.count_nonzero(odd):
        fix = _smooth_fix(encoding)
        return UserError(f"{path} is smoothed: its edges hold {len(unknown):,} values between labels. {fix}")
    names = [f"#{value:06x}" if encoding.kind == "colours" else str(value) for value in unknown]
    how = " It is a palette image, whose indices count unless the classes are colours." if indexed else ""
    return UnknownLabelError(f"{path} holds the unknown label {listing(names)}.{how} {encoding.fix}", names[:256])


def _smooth_fix(encoding: LabelEncoding) -> str:
    if not encoding.names:  # a built-in data set
        return encoding.fix
    if sum(index != IGNORE for index in encoding.indices.values()) == 2:
        return "Add `threshold: 128` to its set: values from that one up are then the second class."
    return "Export it as PNG, resized by nearest neighbour if at all. (`threshold` reads such masks of two classes.)"


def _runs(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The value and length of each run of equal pixels. A mask has far fewer runs than pixels."""
    flat = values.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    return flat[starts], np.diff(starts, append=flat.size)


def _distinct(values: NDArray[Any], but: NDArray[np.bool_] | None = None) -> list[Any]:
    """Of H×W values, in rising order. Pixels that `but` marks are left out."""
    parts = []
    for rows in strips(values.shape):
        if (some := values[rows] if but is None else values[rows][~but[rows]][None]).size:
            parts.append(np.flatnonzero(histogram(some)) if some.dtype == np.uint8 else np.unique(_runs(some)[0]))
    return list(np.unique(np.concatenate(parts)).tolist())


def _packed(colours: NDArray[Any]) -> NDArray[np.int32]:
    red, green, blue = (colours[..., i % colours.shape[-1]].astype(np.int32) for i in range(3))
    return red << 16 | green << 8 | blue


def _class_colours(palette: Pixels, values: list[int], indices: Pixels) -> dict[int, int]:
    """Nothing if the palette does not tell the values apart."""
    colours = _packed(palette.take(values, axis=0, mode="clip")).tolist()
    if len(set(colours)) < len(colours) or not palette.any():
        return {}
    return {index: colour for index, colour in zip(indices.tolist(), colours, strict=True) if index != IGNORE}
