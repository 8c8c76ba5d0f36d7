"""Progress on standard error: a bar in a terminal, an occasional plain line elsewhere."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Self

from rich import progress as bars
from rich.console import Console

from .cli import printable, say

SECONDS_BETWEEN_LINES = 10
_tracked: ContextVar["Progress | None"] = ContextVar("tracked", default=None)


class Progress:
    def __init__(self, title: str, total: int, *, done: int = 0, quiet: bool = False):
        self.title, self.total, self.done, self.quiet = title, total, done, quiet
        self.last_line, self.done_by_then = time.monotonic(), float(done)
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
        self.bar.update(self.task, completed=self.done)

    def line(self, details: str = "", part: float = 0) -> str:
        """How far the work is and how long is left at the pace since the last line, as later steps may be slower."""
        now, done = time.monotonic(), self.done + part
        left = (now - self.last_line) / (done - self.done_by_then or 1) * (self.total - done)
        self.last_line, self.done_by_then = now, done
        parts = [f"{self.title} {self.done}/{self.total}", details, f"{timedelta(seconds=round(left))} left"]
        return "  ".join(filter(None, parts))

    def show(self, part: float = 0) -> None:
        """`part` is the share of the next item that is done."""
        self.bar.update(self.task, completed=self.done + part)
        if self.bar.disable and not self.quiet and time.monotonic() - self.last_line > SECONDS_BETWEEN_LINES:
            say(self.line(f"and {part:.0%} of the next" if part else "", part), sys.stderr)


def track[T](items: Iterable[T], title: str, total: int, *, quiet: bool = False) -> Iterator[T]:
    with Progress(title, total, quiet=quiet) as progress:
        for item in items:
            _tracked.set(progress)
            try:
                yield item
            finally:
                _tracked.set(None)
            progress.advance()
            progress.show()


def report_part(done: int, total: int) -> None:
    """Show how far the work on one item is, if `track` is handing out items."""
    if (progress := _tracked.get()) and done < total:
        progress.show(done / total)
