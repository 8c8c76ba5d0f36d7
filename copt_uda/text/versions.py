"""Numbered results, `v1`, `v2` and so on, of which none is ever overwritten."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ..cli import say
from ..errors import UserError


@dataclass(frozen=True)
class Versions:
    folder: Path
    suffix: str
    kind: str = ""
    command: str = ""
    """The one that makes such a file."""

    def _numbered(self) -> dict[int, Path]:
        paths = self.folder.glob(f"v*{self.suffix}")
        return {int(path.stem[1:]): path for path in paths if re.fullmatch(r"v[0-9]+", path.stem)}

    def latest(self) -> Path | None:
        numbered = self._numbered()
        return numbered[max(numbered)] if numbered else None

    def given_or_latest(self, given: Path | None) -> Path:
        path = given or self.latest()
        if path and path.is_file():
            return path
        raise UserError(f"There is no {self.kind} {path or f'in {self.folder}'}. Make one with `{self.command}`.")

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

    def save(self, out: Path | None, write: Callable[[Path], None], equals: Callable[[Path], bool]) -> None:
        """Write a command's result to `out`, or else add it, and say where it is."""
        if out:
            write(out)
        path, new = (out, True) if out else self.add(write, equals)
        say(f"Wrote {path}" if new else f"Unchanged from the latest version, {path}")


TABLES = Versions(
    Path("data/attributes"), ".parquet", "attribute table", "copt-prompts generate --domains synthetic real"
)
ARTIFACTS = Versions(Path("artifacts"), ".pt", "embedding file", "copt-embed")


def check_new(path: Path, suffix: str, flag: str) -> None:
    """Refuse, before any work, an output file that exists or that is named as another format."""
    if path.exists():
        raise UserError(f"{path} already exists, and is never overwritten. Give {flag} another name.")
    if path.suffix.lower() != suffix:
        raise UserError(f"{flag} needs a file name that ends in {suffix}, not {path}.")
