"""The artifact that a command is to read, found without importing torch."""

from pathlib import Path

from copt_uda.errors import UserError
from copt_uda.text.versions import latest_artifact


def find_artifact(given: Path | None) -> Path:
    if given and not given.is_file():
        raise UserError(f"There is no embedding file {given}. Make one with `copt-embed`.")
    return given or latest_artifact()
