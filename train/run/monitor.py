"""Showing a run as it goes: the terminal, log.csv, TensorBoard and the report."""

import time
from contextlib import ExitStack
from typing import Any, Self

from copt_uda.classes import ClassSet
from copt_uda.cli import notice, say
from copt_uda.progress import Progress

from ..data.sampling.batch import Batch
from ..method.step import AdaptationStep, Outcome
from ..records.folder import RunFolder
from ..records.history import History
from ..records.verdict import Verdict
from ..scoring.tables import score_table
from .events import Events

SECONDS_BETWEEN_REPORTS = 120


class Monitor(ExitStack):
    """Only the first process has one."""

    def __init__(self, folder: RunFolder, step: AdaptationStep, classes: ClassSet, history: History, done: int):
        super().__init__()
        self.folder, self.step, self.classes, self.history = folder, step, classes, history
        self.plan = step.plan
        self.progress = Progress("Step", self.plan.steps, done=done)
        self.latest: tuple[Batch, Outcome] | None = None
        self.next_report = 0.0
        self.rows_written, self.log_locked = 0, False

    def __enter__(self) -> Self:
        self.write_log()
        self.events = Events(self.folder.path, self.history)
        self.callback(self.events.close)
        self.enter_context(self.progress)
        return self

    def stepped(self, batch: Batch, outcome: Outcome) -> None:
        self.latest = batch, outcome
        self.progress.advance()
        if self.progress.done == self.plan.opening_steps:
            say(f"Saved {self.folder.candidate('source')}. Self-training starts.")

    def logged(self) -> None:
        row = self.history.rows[-1]
        self.write_log()
        self.events.add_row(row)
        confident = f"  confident {row['confident']:.0%}" if self.plan.adapts_at(int(row["step"]) - 1) else ""
        speed = f"{row['seconds_per_step']:.2f} s/step (data wait {row['data_wait']:.2f})  {row['memory_gb']:.1f} GB"
        say(self.progress.line(f"loss {row['loss']:.3f}{confident}  {speed}"))
        if time.monotonic() > self.next_report and row["step"] < self.plan.steps:
            self.report()

    def write_log(self) -> None:
        """A spreadsheet on Windows locks the file. The rows that it then misses come with the next that gets in."""
        rows = self.history.rows
        try:
            if len(rows) - 1 == self.rows_written > 0:
                self.folder.append_log(rows[-1])
            else:
                self.folder.write_log(rows)
            self.rows_written, self.log_locked = len(rows), False
        except PermissionError:
            if not self.log_locked:
                notice(f"{self.folder.log} is locked by another program. Close it there, and the log will catch up.")
            self.log_locked = True

    def validated(self) -> None:
        validation = self.history.validations[-1]
        self.events.add_validation(validation)
        if validation["step"] == self.plan.steps:
            say(f"Validation at the last step, on {validation['val']['images']} images:")
        else:
            say(f"Validation at step {validation['step']}:")
        say(score_table(validation))
        self.next_report = min(self.next_report, time.monotonic() + SECONDS_BETWEEN_REPORTS / 4)

    def finish(self, verdict: Verdict, scores: dict[str, Any]) -> None:
        self.write_log()
        if self.log_locked:
            notice(f"{self.folder.log} is still locked, and lacks its last rows. TensorBoard has them all.")
        self.report(verdict, scores)

    def report(self, verdict: Verdict | None = None, scores: dict[str, Any] | None = None) -> None:
        if self.plan.report:
            from ..report.page import write_report  # matplotlib takes a while to import

            write_report(self.folder, self.step, self.classes, self.history, self.latest, verdict, scores)
        self.next_report = time.monotonic() + SECONDS_BETWEEN_REPORTS
