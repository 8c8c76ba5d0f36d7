"""Finding image files in folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from .images import IMAGE_SUFFIXES

_CLUTTER = {"__MACOSX", "@eaDir"}


def find_images(folder: Path) -> list[str]:
    return find_files(folder, IMAGE_SUFFIXES)


def find_files(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """The files below `folder`, as sorted relative paths with `/`. Hidden and stray files are passed over."""
    return (
        sorted(name for name in _walk(str(folder), "", frozenset()) if name.lower().endswith(suffixes))
        if folder.is_dir()
        else []
    )


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back to a folder above
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _CLUTTER:
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            else:
                yield prefix + entry.name


def file_name(relative: str) -> str:
    return relative.rpartition("/")[2]


def without_suffix(relative: str) -> str:
    return relative.rpartition(".")[0]
