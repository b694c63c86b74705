"""Progress on stderr: a bar on a terminal, and elsewhere a line now and then."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from albert_tf.core.errors import note

FIRST_LINE_AFTER, LINE_EVERY = 5.0, 30.0  # seconds


class Meter:
    """Shows progress towards `total`. rich draws no bar into a log, so this class prints plain lines there."""

    def __init__(self, work: str, total: int, done: int = 0) -> None:
        from rich import progress  # `predict` has no meter, so the light install needs no rich
        from rich.console import Console

        columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
        options: dict[str, Any] = {"transient": True, "redirect_stdout": False, "disable": not sys.stderr.isatty()}
        self.bar = progress.Progress(*columns, console=Console(stderr=True), speed_estimate_period=300, **options)
        self.bar.add_task(work, total=total, completed=done)
        self.work, self.task = work, self.bar.tasks[0]
        self.next_line = time.monotonic() + FIRST_LINE_AFTER

    def advance(self, amount: int, details: str = "") -> None:
        task = self.task
        self.bar.advance(task.id, amount)
        if task.time_remaining:
            left = (
                f"{task.time_remaining:.0f} s" if task.time_remaining < 90 else f"{task.time_remaining / 60:,.0f} min"
            )
            self.bar.update(task.id, description=f"{self.work}: {task.percentage:.0f}%{details}, about {left} left")
            if self.bar.disable and time.monotonic() >= self.next_line:
                note(task.description)
                self.next_line = time.monotonic() + LINE_EVERY

    @contextlib.contextmanager
    def shown(self) -> Iterator["Meter"]:
        with contextlib.nullcontext() if self.bar.disable else self.bar:
            yield self
