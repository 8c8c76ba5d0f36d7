"""What every command shares. Keep the imports light: `--help` runs this."""

import errno
import re
import shlex
import subprocess
import sys
from io import TextIOWrapper
from typing import TextIO

import typer

from .errors import UserError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run(app: typer.Typer) -> None:
    """Run a command, turning the errors that users can cause into one message."""
    if isinstance(sys.stdout, TextIOWrapper):  # a file on Windows takes few characters; standard error does the same
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(printable(f"Error: {error}"))


def device_name(name: str) -> str:
    """Checked here, so that a typing error need not wait for PyTorch."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", name):
        raise UserError(f"{name!r} is not a device that copt-uda runs on. Use auto, cpu, cuda or cuda:N.")
    return name


def printable(text: str) -> str:
    """`text` with its control codes spelled out, so that a class's or a file's name cannot steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def quoted(*words: object) -> str:
    """The words as they are typed in this system's shell."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)([str(word) for word in words])


def say(text: str, file: TextIO | None = None) -> None:
    """Print for a person to read. If the pipe or terminal has closed, its signal ends the work, not this."""
    encoding = getattr(file or sys.stdout, "encoding", None) or "utf-8"
    try:
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise


def notice(message: str) -> None:
    """Tell the user something without touching standard output, which `--json` owns."""
    say(f"Note: {message}", sys.stderr)
