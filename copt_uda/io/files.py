"""Atomic writes and format versions."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import UserError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds, and is removed if not.

    With `overwrite=False`, an existing `path` raises FileExistsError and stays as it is.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if not overwrite and path.exists():
            raise FileExistsError(f"{path} already exists")
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def check_format_version(version: object, supported: int, path: Path, kind: str) -> None:
    """Refuse a file that is not a `kind` (such as "checkpoint"), or is one from a later release."""
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{path} is not a copt-uda {kind}: it has no format version.")
    if version > supported:
        raise UserError(
            f"{path} has {kind} format {version}, and this release reads up to {supported}. Upgrade copt-uda."
        )
