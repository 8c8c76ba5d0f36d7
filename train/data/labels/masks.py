"""Reading masks as class rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from copt_uda.classes import IGNORE, class_key
from copt_uda.data_file import REST, DataFile, Folders, Label, is_colour
from copt_uda.errors import UserError, listing
from copt_uda.io.images import Pixels, read_raster
from copt_uda.io.raster import Raster

MASK_EVENNESS = 0.8
_LAST_TRAIN_ID = 18
_COLOURS = ' (colours as "#rrggbb")'


class Sign(IntEnum):
    """What one label file may show of a fault that only its whole set can confirm."""

    NONE = 0
    BINARY = 1
    """It holds just 0 and 255 (or 1), and the second is ignored though `ignore` does not name it."""
    VOID = 2
    """It holds that value beside others, so the set does use it for void."""
    LOW_IDS = 3
    """It holds only values that train ids have."""
    FIRST_CLASS = 4
    """A YOLO polygon has the class that uncovered pixels get."""


class Mask(NamedTuple):
    rows: Pixels
    sign: Sign = Sign.NONE
    colours: Mapping[int, int] = {}
    """For a palette file, the colour of each class row in it."""


def histogram(values: Pixels) -> NDArray[np.int64]:
    """How often each of the 256 byte values occurs."""
    return np.array(Image.fromarray(values).histogram(), np.int64)


def evenness(samples: NDArray[Any]) -> float:
    """The share of H×W×C pixels that equal their neighbour: near 1 in masks, and low in photos."""
    some = samples[:: len(samples) // 256 + 1]
    return float((some[:, 1:] == some[:, :-1]).all(2).mean()) if some.shape[1] > 1 else 1.0


@dataclass(frozen=True)
class LabelEncoding:
    """What the values in a kind of label file stand for."""

    indices: Mapping[int, int]
    """Every value that may occur, with its class row or IGNORE. Colours are packed as 0xRRGGBB."""
    fix: str
    """What to tell a user whose file holds some other value."""
    kind: Literal["values", "colours", "red"] = "values"
    names: Mapping[str, int] = field(default_factory=dict)
    """The row for each `class_key` that annotation files may use."""
    rest: bool = False
    """Whether all else is ignored."""
    threshold: float | None = None
    unstated: int | None = None
    """255 or 1, if that value is ignored though `ignore` does not name it."""
    raw_ids: bool = False
    """Whether these are a benchmark's original ids, which people convert in place."""

    def read(self, path: str) -> Mask:
        raster = read_raster(Path(path))
        if self.threshold:
            return Mask(self._parted(raster, path, self.threshold))
        if raster.lossy and evenness(raster.samples // 16) < MASK_EVENNESS:
            raise UserError(f"{path} is a JPEG or lossy WebP that looks like a photo, not a mask. Check `labels`.")
        if raster.lossy:
            raise UserError(f"{path} is a JPEG or lossy WebP, whose compression has smoothed it. {self._smooth_fix()}")
        values, palette = self._values(raster, path)
        found, run_values, lengths = _distinct(values)
        gaps = set() if raster.valid is None else set(_distinct(values[~raster.valid])[0])
        unknown = [value for value in found if value == value and value not in self.indices and value not in gaps]
        if unknown and not self.rest:
            raise self._refusal(values, unknown, palette is not None, path)
        table = np.array([self.indices.get(value, IGNORE) for value in found], np.uint8)
        if lengths is None:
            rows = np.array(Image.fromarray(values).point([self.indices.get(value, IGNORE) for value in range(256)]))
        else:
            rows = np.repeat(table[run_values], lengths).reshape(values.shape)
        colours = {} if palette is None else _class_colours(palette, found, table)
        return Mask(rows, self._sign(found, path), colours)

    def row_of(self, name: str, where: str) -> int:
        """For a name in an annotation file."""
        row = self.names.get(class_key(name), IGNORE if self.rest else None)
        if row is None:
            raise UserError(f"{where} has the unknown class {name[:60]!r}. {self.fix.replace(_COLOURS, '')}")
        return row

    def _values(self, raster: Raster, path: str) -> tuple[NDArray[Any], Pixels | None]:
        """H×W values, and their palette if they are indices."""
        if self.kind == "colours":
            if raster.alpha is not None and np.ptp(raster.alpha) and not np.ptp(raster.samples, axis=(0, 1)).any():
                raise UserError(f"{path} holds its mask in the alpha channel. Give its set values such as 0 and 255.")
            shown = raster.colours()
            shown = shown >> 8 if shown.dtype == np.uint16 and shown.shape[2] == 3 else shown
            return _packed(shown.clip(0, 255) if shown.dtype != np.uint8 else shown), None
        if raster.palette is not None:
            indices = raster.samples[:, :, 0]
            if self._greys_are_meant(indices, raster.palette):
                return raster.colours()[:, :, 0], None
            return indices, raster.palette
        samples = _in_alpha(raster)
        if samples.dtype == bool:
            return samples[:, :, 0] * np.uint8(255 if self.indices.get(255, IGNORE) != IGNORE else 1), None
        if self.kind != "red" and samples.shape[2] > 1 and (samples != samples[:, :, :1]).any():
            depth = "16-bit " if samples.dtype != np.uint8 else ""
            raise UserError(f"{path} is a {depth}colour image, where label values were expected. {self.fix}")
        return (samples if raster.stretch == 1 else np.rint(samples / raster.stretch).astype(int))[:, :, 0], None

    def _greys_are_meant(self, indices: NDArray[Any], palette: Pixels) -> bool:
        """An optimiser turns a grey mask into a palette of just the greys that it holds."""
        if (palette != palette[:, :1]).any():
            return False
        used = _distinct(indices)[0]
        greys = palette[:, 0].take(used, mode="clip").tolist()
        if len(set(palette[: max(used) + 1, 0].tolist())) <= max(used) or not self.indices.keys() >= set(greys):
            return False
        return not self.indices.keys() >= set(used) or all(self.indices[grey] != IGNORE for grey in greys)

    def _parted(self, raster: Raster, path: str, threshold: float) -> Pixels:
        levels = (_in_alpha(raster) if raster.palette is None else raster.colours()).max(2)
        if levels.dtype != bool and levels.max() == 1 < threshold and not raster.lossy:
            raise UserError(
                f"{path} holds no value above 1, so all of it is below the threshold of {threshold:g}. "
                "Put such masks in a set without one."
            )
        low, high = (np.uint8(row) for _, row in sorted(self.indices.items()) if row != IGNORE)
        rows = np.where(levels if levels.dtype == bool else levels >= threshold, high, low)
        rows[np.isin(levels, [value for value, row in self.indices.items() if row == IGNORE]) | (levels != levels)] = (
            IGNORE
        )
        return rows

    def _sign(self, found: list[Any], path: str) -> Sign:
        if self.raw_ids and len(found) > 2 and all(value <= _LAST_TRAIN_ID or value == 255 for value in found):
            if 255 in found:
                raise UserError(converted_ids(path))
            return Sign.LOW_IDS
        if self.unstated in found and len(found) > 1:
            return Sign.BINARY if found == [0, self.unstated] else Sign.VOID
        return Sign.NONE

    def _refusal(self, values: NDArray[Any], unknown: list[Any], indexed: bool, path: str) -> UserError:
        if len(unknown) > 3:
            odd = np.isin(values, unknown)
            even = (values[1:, 1:] == values[:-1, 1:]) & (values[1:, 1:] == values[1:, :-1])
            if odd.mean() < 0.5 and np.count_nonzero(even & odd[1:, 1:]) < 0.2 * np.count_nonzero(odd):
                return UserError(
                    f"{path} is smoothed: its edges hold {len(unknown):,} values between labels. {self._smooth_fix()}"
                )
        names = [f"#{value:06x}" for value in unknown] if self.kind == "colours" else unknown
        how = " It is a palette image, whose indices count unless the classes are colours." if indexed else ""
        return UserError(f"{path} holds the unknown label {listing(names)}.{how} {self.fix}")

    def _smooth_fix(self) -> str:
        if not self.names:
            return self.fix
        if sum(row != IGNORE for row in self.indices.values()) == 2:
            return "Add `threshold: 128` to its set: values from that one up are then the second class."
        return (
            "Export it as PNG, resized by nearest neighbour if at all. (`threshold` reads such masks of two classes.)"
        )


def converted_ids(path: str) -> str:
    return (
        f"{path} holds train ids (0 to 18, and 255), where its name stands for the data set's original ids. Restore "
        "the labels from the download, or rename the converted ones to end in _labelTrainIds.png."
    )


def _distinct(values: NDArray[Any]) -> tuple[list[Any], NDArray[Any] | None, NDArray[Any] | None]:
    """The sorted values. Unless they are bytes, also each run of equal pixels: its place among them, and its length."""
    if values.dtype == np.uint8 and values.ndim == 2:
        return np.flatnonzero(histogram(values)).tolist(), None, None
    flat = values.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    found, places = np.unique(flat[starts], return_inverse=True)
    return found.tolist(), places, np.diff(starts, append=flat.size)


def _packed(colours: NDArray[Any]) -> NDArray[np.int32]:
    red, green, blue = (colours[..., i % colours.shape[-1]].astype(np.int32) for i in range(3))
    return red << 16 | green << 8 | blue


def _class_colours(palette: Pixels, indices: list[int], rows: Pixels) -> dict[int, int]:
    """Nothing if the palette does not tell the indices apart."""
    colours = _packed(palette.take(indices, axis=0, mode="clip")).tolist()
    if len(set(colours)) < len(colours) or not palette.any():
        return {}
    return {row: colour for row, colour in zip(rows.tolist(), colours, strict=True) if row != IGNORE}


def _in_alpha(raster: Raster) -> NDArray[Any]:
    """The alpha channel if the mask is there, as in a cut-out or a one-colour layer. Otherwise the samples."""
    samples, alpha = raster.samples, raster.alpha
    if alpha is None or 0 < alpha.min() == alpha.max():
        return samples
    coloured, blank = (samples != samples[:, :, :1]).any(), not np.ptp(samples)
    if not alpha.any():
        return alpha[:, :, None] if coloured or samples.min() == 255 or evenness(samples) < 0.5 else samples
    return alpha[:, :, None] if coloured or blank or evenness(samples) < 0.5 else samples


def encoding_of(file: DataFile, folders: Folders, path: Path) -> LabelEncoding:
    classes, class_set, stated = folders.classes or file.classes, file.class_set(), file.ignored(folders)
    coloured = any(map(is_colour, classes))
    ignore: list[Label] = [IGNORE] if not (coloured or folders.threshold or IGNORE in classes) else []
    named = {label: row or 0 for label, row in zip(classes, class_set.indices(list(classes.values())), strict=True)}
    named |= {label: IGNORE for label in (ignore if stated is None else stated) if label != REST}
    rows = {
        label if isinstance(label, int) else int(label[1:], 16): row
        for label, row in named.items()
        if isinstance(label, int) or is_colour(label)
    }
    if folders.threshold and sum(row != IGNORE for row in rows.values()) != 2:
        raise UserError(f"{path} gives {folders.images} a threshold, so its classes must be values, not names.")
    # LabelMe's own two names come first, so that a user's replace them.
    names = {"background": 0, "ignore": IGNORE} | {class_key(name): row for row, name in enumerate(class_set.names)}
    spelled = {label: row for label, row in named.items() if folders.classes or row == IGNORE}
    names |= {class_key(str(label)): row for label, row in spelled.items()}
    rest = REST in (stated or [])
    unstated = IGNORE if stated is None and ignore else next((v for v in (255, 1) if rest and v not in rows), None)
    own = f"that set's own classes or ignore in {path}" if folders.classes else f"classes or ignore in {path}"
    fix = f"Name it under {own}" + ("." if coloured else f"{_COLOURS}.")
    kind: Literal["colours", "values"] = "colours" if coloured else "values"
    return LabelEncoding(rows, fix, kind, names, rest, folders.threshold, None if coloured else unstated)
