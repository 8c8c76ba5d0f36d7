"""Running the product's commands in tests."""

import io
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

GOLDEN = Path(__file__).parent / "golden"
BIN = Path(sys.executable).parent


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


def _words(line, extra):
    return [*shlex.split(line), *map(str, extra)]


def call(line, *extra):
    """Run a command's entry point in this process, which saves importing torch again."""
    words = _words(line, extra)
    (entry,) = {e.value: e for e in entry_points(group="console_scripts", name=words[0])}.values()
    out, err, code = io.StringIO(), io.StringIO(), 0
    with patch.object(sys, "argv", words), redirect_stdout(out), redirect_stderr(err):
        try:
            entry.load()()
        except SystemExit as stop:
            code = stop.code or 0
            if isinstance(code, str):
                print(code, file=sys.stderr)
                code = 1
    return Result(code, out.getvalue(), err.getvalue())


def ok(line, *extra):
    result = call(line, *extra)
    assert result.code == 0, result.text
    return result


def refused(line, *extra):
    """The message of a command that must fail cleanly."""
    result = call(line, *extra)
    assert result.code != 0, result.text
    return result.err


def start(line, *extra, **options):
    """Start a command as a process of its own."""
    name, *arguments = _words(line, extra)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([BIN / name, *arguments], **{**pipes, **options})
