"""Progress on standard error: a bar in a terminal, an occasional plain line elsewhere."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Self, TypeVar

from rich import progress as bars
from rich.console import Console

from .cli import printable, say

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 30


class Progress:
    def __init__(self, title: str, total: int, *, done: int = 0, quiet: bool = False):
        self.title, self.total, self.done, self.quiet = title, total, done, quiet
        self.last_line, self.done_by_then = time.monotonic(), done
        self.bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            refresh_per_second=2,
            disable=quiet or not sys.stderr.isatty(),
        )
        self.task = self.bar.add_task(printable(title), total=total, completed=done)

    def __enter__(self) -> Self:
        with suppress(OSError):  # the terminal may have closed
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            with suppress(OSError):
                self.bar.stop()

    def advance(self) -> None:
        self.done += 1
        self.bar.advance(self.task)

    def line(self, details: str = "") -> str:
        """How far the work is and how long is left at the pace since the last line, as later steps may be slower."""
        now = time.monotonic()
        left = (now - self.last_line) / max(self.done - self.done_by_then, 1) * (self.total - self.done)
        self.last_line, self.done_by_then = now, self.done
        parts = [f"{self.title} {self.done}/{self.total}", details, f"{timedelta(seconds=round(left))} left"]
        return "  ".join(filter(None, parts))


def track(items: Iterable[T], title: str, total: int, *, quiet: bool = False) -> Iterator[T]:
    with Progress(title, total, quiet=quiet) as progress:
        for item in items:
            yield item
            progress.advance()
            if progress.bar.disable and not quiet and time.monotonic() - progress.last_line > SECONDS_BETWEEN_LINES:
                say(progress.line(), sys.stderr)
