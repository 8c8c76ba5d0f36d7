"""For gpu_check.py: running commands against the clock, and keeping a JSON file up to date with how they fare."""

import json
import shlex
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

KEPT_CHARACTERS = 6000


class Report:
    def __init__(self, path: Path, seconds: float):
        self.path, self.deadline = path, time.monotonic() + seconds
        self.parts: dict[str, dict[str, Any]] = {}

    def save(self) -> None:
        partial = self.path.with_name(f"{self.path.name}.partial")
        partial.write_text(json.dumps(self.parts, indent=2) + "\n")
        partial.replace(self.path)

    def attempt(self, name: str, work: Callable[["Part"], None], seconds: float) -> bool:
        """Whether the part passed. It has `seconds`, or what is left of the whole check's time."""
        if time.monotonic() >= self.deadline:
            return False
        part = Part(self, name, min(time.monotonic() + seconds, self.deadline))
        try:
            work(part)
            part.record(result="passed")
        except TimeoutError:
            part.record(result="out of time")
        except Exception as error:  # whatever it is, the other parts should still run
            part.record(result="failed", error=repr(error))
        entry = self.parts[name]
        print(f"{name:<24}{entry['result']:<12}{entry['seconds']:6.0f} s  {entry.get('error', '')}", flush=True)
        if entry["result"] != "passed":
            print(entry["output"][-1000:], flush=True)
        return entry["result"] == "passed"


class Part:
    def __init__(self, report: Report, name: str, deadline: float):
        self.report, self.name, self.deadline = report, name, deadline
        self.started = time.monotonic()
        self.figures: dict[str, Any] = {}
        self.log = Path(f"{name}.log")
        self.log.touch()

    def record(self, **outcome: str) -> None:
        seconds = round(time.monotonic() - self.started, 1)
        output = self.log.read_text(errors="replace")[-KEPT_CHARACTERS:]
        self.report.parts[self.name] = {**outcome, "seconds": seconds, "figures": self.figures, "output": output}
        self.report.save()

    def run(self, *command: object, kill_at: Path | None = None) -> str:
        """The output of a command that must succeed, or that must live until the file `kill_at` exists."""
        words = [str(word) for word in command]
        with self.log.open("ab", buffering=0) as log:
            start = log.tell()
            log.write(f"$ {shlex.join(words)}\n".encode())
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            while process.poll() is None and not (kill_at and kill_at.exists()):
                self.record(result="cut off")  # which stands only if this program is
                if time.monotonic() > self.deadline:
                    raise TimeoutError
                time.sleep(0.1)
            status = process.poll()
        finally:
            kill(process)
        if status != (None if kill_at else 0):
            raise RuntimeError(f"{Path(words[0]).name} ended with status {status}")
        return self.log.read_bytes()[start:].decode(errors="replace")


def kill(process: subprocess.Popen[bytes]) -> None:
    """With its descendants. torchrun's are in process groups of their own, and would go on holding the cards."""
    if process.poll() is None:
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
