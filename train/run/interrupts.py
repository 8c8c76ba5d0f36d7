"""Turning Ctrl-C, SIGTERM and a closed terminal or pipe into a request to stop after the current step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE")


@contextmanager
def stop_requests() -> Iterator[list[str]]:
    """Yield the names of the signals received so far. A second Ctrl-C does not wait."""
    received: list[str] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and "SIGINT" in received:
            raise KeyboardInterrupt
        received.append(signal.Signals(number).name)

    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    earlier = {number: signal.signal(number, note) for number in numbers if not _under_nohup(number)}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _under_nohup(number: signal.Signals) -> bool:
    return number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
