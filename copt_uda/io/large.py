"""Arrays of large images, such as mosaics. Each lies in a temporary file, and is worked on in strips of rows.

They are plain NumPy arrays, so any code can read them. What it touches stays in memory until `release` is called.
"""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import Lock
from typing import IO, Any
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..errors import UserError

LARGE_PIXELS = 4096**2
STRIP_PIXELS = 2**20

_mappings: WeakSet[mmap.mmap] = WeakSet()
_lock = Lock()


def is_large(shape: Sequence[int]) -> bool:
    """`shape` begins with the two sides."""
    return shape[0] * shape[1] > LARGE_PIXELS


def mapped(file: IO[bytes], shape: Sequence[int], dtype: DTypeLike, offset: int = 0) -> NDArray[Any]:
    """The array that an open file holds. It outlives the file's closing."""
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_WRITE if file.writable() else mmap.ACCESS_READ)
    with _lock:
        _mappings.add(mapping)
    return np.frombuffer(mapping, dtype, math.prod(shape), offset).reshape(shape)


def on_disk(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """A new array in a temporary file, which goes when the array does."""
    size, folder = math.prod(shape) * np.dtype(dtype).itemsize, tempfile.gettempdir()
    if shutil.disk_usage(folder).free < size:
        raise UserError(
            f"A large image needs {size / 1e9:.2g} GB more in {folder}. Make room there, or set TMPDIR to a folder "
            "on another disk."
        )
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # or several sparse files could count on the same free space
            os.posix_fallocate(file.fileno(), 0, size)
        return mapped(file, shape, dtype)


def release() -> None:
    """Take what was read or written of these arrays out of this process's memory. They keep their values."""
    if hasattr(mmap, "MADV_DONTNEED"):  # Windows trims a process by itself
        with _lock:
            for mapping in _mappings:
                mapping.madvise(mmap.MADV_DONTNEED)


def strips(shape: Sequence[int], at_least: int = 1) -> Iterator[slice]:
    """An image's rows: all at once or, if it is large, a few at a time."""
    step = max(STRIP_PIXELS // shape[1], at_least) if is_large(shape) else shape[0]
    for top in range(0, shape[0], step):
        yield slice(top, min(top + step, shape[0]))
        if step < shape[0]:
            release()


def new_array(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    return on_disk(shape, dtype) if is_large(shape) else np.empty(shape, dtype)


def stacked(parts: Iterable[NDArray[Any]], height: int) -> NDArray[Any]:
    """Strips, from top to bottom, as one array of that height."""
    top = 0
    for part in parts:
        if len(part) == height:
            return part
        if not top:
            whole = new_array((height, *part.shape[1:]), part.dtype)
        whole[top : top + len(part)] = part
        top += len(part)
        release()
    return whole


def by_strips(function: Callable[..., NDArray[Any]], *images: NDArray[Any] | None) -> NDArray[Any]:
    """`function(*images)`, for a function that treats each row by itself. Any image but the first may be None."""
    assert images[0] is not None
    shape = images[0].shape
    if not is_large(shape):
        return function(*images)
    parts = (function(*(None if image is None else image[rows] for image in images)) for rows in strips(shape))
    return stacked(parts, shape[0])
