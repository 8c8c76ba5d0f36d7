"""Numbered results, `v1`, `v2` and so on, of which none is ever overwritten."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ..errors import UserError


@dataclass(frozen=True)
class Versions:
    folder: Path
    suffix: str

    def _numbered(self) -> dict[int, Path]:
        paths = self.folder.glob(f"v*{self.suffix}")
        return {int(path.stem[1:]): path for path in paths if re.fullmatch(r"v[0-9]+", path.stem)}

    def latest(self) -> Path | None:
        numbered = self._numbered()
        return numbered[max(numbered)] if numbered else None

    def add(self, write: Callable[[Path], None], equals: Callable[[Path], bool]) -> tuple[Path, bool]:
        """Write the next version, unless the latest `equals` it. Returns the path and whether it is new."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            with suppress(UserError):  # a damaged file equals nothing
                if (latest := self.latest()) and equals(latest):
                    return latest, False
            path = self.folder / f"v{max(self._numbered(), default=0) + 1}{self.suffix}"
            write(path)
        return path, True


TABLES = Versions(Path("data/attributes"), ".parquet")
ARTIFACTS = Versions(Path("artifacts"), ".pt")


def latest_artifact() -> Path:
    if path := ARTIFACTS.latest():
        return path
    raise UserError(f"There are no embeddings in {ARTIFACTS.folder}. Make some with `copt-embed`.")


def check_new(path: Path, suffix: str, flag: str) -> None:
    """Refuse, before any work, an output file that exists or that is named as another format."""
    if path.exists():
        raise UserError(f"{path} already exists, and is never overwritten. Give {flag} another name.")
    if path.suffix.lower() != suffix:
        raise UserError(f"{flag} needs a file name that ends in {suffix}, not {path}.")
