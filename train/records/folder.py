"""A run's folder: its files, and the lock that keeps a second run out."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from copt_uda.cli import notice
from copt_uda.errors import UserError, listing
from copt_uda.inference.location import MODEL_NAME
from copt_uda.io.files import PARTIAL_SUFFIX, atomic_path, check_format_version, write_text
from copt_uda.io.yaml_file import as_yaml, read_yaml_mapping

from ..config.schema import Config
from ..config.stored import RunSettings
from ..planning.continuing import CORRECTION

METRICS_VERSION = 1
RUNS = Path("runs")


class RunFolder:
    def __init__(self, path: Path):
        self.path = path
        self.config = path / "config.yaml"
        self.checkpoint = path / "last.pt"
        self.log = path / "log.csv"
        self.metrics = path / "metrics.json"
        self.report = path / "report.html"
        self.model = path / MODEL_NAME
        self.models = [self.model, self.candidate("source"), self.candidate("adapted")]

    def candidate(self, which: str) -> Path:
        """The `source` or the `adapted` model."""
        return self.path / f"{which}.safetensors"

    def holds_run(self) -> bool:
        files = [self.config, self.checkpoint, self.log, self.metrics, self.report, *self.models]
        return any(file.exists() for file in files)

    def has_config(self) -> bool:
        """Whether `config.yaml` is one that a run wrote, and not somebody's own file of that name."""
        return self.config.is_file() and b"\nderived:" in self.config.read_bytes()

    def read_settings(self) -> RunSettings:
        return RunSettings.load(read_yaml_mapping(self.config), self.config)

    def check_usable(self, resume: bool) -> None:
        """Refuse a folder in which training would replace something that it cannot make again."""
        if not self.holds_run() or (resume and self.checkpoint.exists()):
            return
        resumable = self.checkpoint.exists() or (self.has_config() and not self.model.exists())
        if not resumable or (resume and self.metrics.exists()):
            raise UserError(
                f"{self.path} already holds a run's files, or others of their names, and no last.pt to resume from. "
                "Choose another --out."
            )
        if not resume:
            raise UserError(f"{self.path} already holds a run. Continue it with --resume, or choose another --out.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder's lock, which the system lifts when the process dies."""
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another run is training into {self.path}. Stop it, or choose another --out.") from None
        try:
            for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            yield
        finally:
            lock.release()
            if is_new and not self.holds_run():
                with suppress(OSError):
                    Path(lock.lock_file).unlink(missing_ok=True)
                    self.path.rmdir()

    def write_settings(self, settings: RunSettings) -> None:
        write_text(self.config, as_yaml(settings.dump()))

    def write_log(self, rows: list[dict[str, float]]) -> None:
        with atomic_path(self.log) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(rows[0]), *map(_as_texts, rows)] if rows else [])

    def append_log(self, row: dict[str, float]) -> None:
        with self.log.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerow(_as_texts(row))

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        write_text(self.metrics, json.dumps({"format_version": METRICS_VERSION, **metrics}, indent=2) + "\n")

    def read_metrics(self) -> dict[str, Any]:
        try:
            metrics = dict(json.loads(self.metrics.read_bytes()))
        except (ValueError, TypeError):
            metrics = {}
        check_format_version(metrics.get("format_version"), METRICS_VERSION, self.metrics, "metrics file")
        return metrics


def _as_texts(row: dict[str, float]) -> list[str]:
    return [str(value) if isinstance(value, int) else f"{value:.6g}" for value in row.values()]


def default_folder(request: Config, resume: bool) -> Path:
    """`runs/<preset or data file>-<method>`, numbered if that is taken. To resume, the last that holds this run."""
    ending = CORRECTION if request.preset == CORRECTION else request.method
    name = f"{Path(request.data.file).stem if request.data.file else request.preset}-{ending}"
    matches = (re.fullmatch(rf"{re.escape(name)}(?:-(\d+))?", path.name) for path in RUNS.glob("*"))
    taken = {int(match[1] or 1): RUNS / match[0] for match in matches if match}
    if resume and taken:
        for number in sorted(taken, reverse=True):
            with suppress(UserError):
                began = RunFolder(taken[number]).read_settings()
                if not (began.differences(request) or began.has_other_inputs(request)):
                    return taken[number]
        notice(f"{listing(sorted(taken.values()))}: other settings. To continue one, give only --resume --out RUN.")
    return RUNS / (f"{name}-{max(taken) + 1}" if taken else name)
