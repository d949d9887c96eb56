"""Trials' progress on stderr: a bar for each on a terminal, plain lines elsewhere."""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from blur.support.command import printable, say
from sweep.job import Job, Update

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BEFORE_WAITING_IS_TOLD = 30


@dataclass
class _Row:
    bar: TaskID
    first_seen: tuple[float, int] | None = None
    """The time and step from which the time left is reckoned."""
    told_at: float = field(default_factory=time.monotonic)


class TrialProgress:
    def __init__(self, jobs: list[Job], *, can_grow: bool) -> None:
        self._can_grow = can_grow
        self._on_terminal = sys.stderr.isatty()
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            disable=not self._on_terminal,
            redirect_stdout=False,
            refresh_per_second=2,
        )
        self._request = jobs[0].resources
        self._names = {job.key: printable(job.name) for job in jobs}
        self._rows: dict[str, _Row] = {}
        self._waiting = set(self._names)
        self._changed_at: float | None = time.monotonic()

    def __enter__(self) -> "TrialProgress":
        if self._on_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._on_terminal:
            with suppress(OSError):  # after a hang-up
                self._bars.stop()

    def show(self, job: Job, update: Update, outcome: str = "") -> None:
        if job.key not in self._rows:
            bar = self._bars.add_task(self._names[job.key], total=job.training.steps, status="")
            self._rows[job.key] = _Row(bar)
        row = self._rows[job.key]
        if update.state != "running" or job.key in self._waiting:
            self._changed_at = time.monotonic()
        (self._waiting.add if update.state == "retrying" else self._waiting.discard)(job.key)
        if update.state == "running":
            self._show_running(job, update, row)
            return
        status = ", ".join(filter(None, [update.state, outcome]))
        # Only running trials have a bar, so that a long grid fits on the screen.
        self._bars.remove_task(self._rows.pop(job.key).bar)
        say(f"{job.name}: {status}{'. ' * bool(update.cause)}{update.cause}")

    def tick(self) -> None:
        """Say so, once, when trials wait for anything but their turn."""
        since = time.monotonic() - self._changed_at if self._changed_at else 0
        is_held_up = self._waiting and (self._can_grow or not self._rows)
        if is_held_up and since > _SECONDS_BEFORE_WAITING_IS_TOLD:
            self._changed_at = None
            source = "the autoscaler to add a node" if self._can_grow else "a node"
            say(f"Waiting for {source} with {self._request} free: {len(self._waiting)} to start.")

    def _show_running(self, job: Job, update: Update, row: _Row) -> None:
        history, now = update.history, time.monotonic()
        if history is None or history.step == job.training.steps:
            status = "evaluating" if history else "reading images"
            self._bars.update(row.bar, completed=history.step if history else 0, status=status)
            if job.split == "test" and not self._on_terminal:
                say(f"{job.name}: started")
            return
        status = f"step {history.step:,} of {job.training.steps:,}"
        if is_new := row.first_seen is None:
            row.first_seen = now, history.step
            status = f"{'resumed at' if history.step else 'started,'} {status}, on {history.host}"
        elif history.step > row.first_seen[1]:
            pace = (now - row.first_seen[0]) / (history.step - row.first_seen[1])
            left = timedelta(seconds=round(pace * (job.training.steps - history.step)))
            status += f", loss {history.loss[-1][1]:.3f}" if history.loss else ""
            status += f", {left} left"
        self._bars.update(row.bar, completed=history.step, status=status)
        if not self._on_terminal and (is_new or now - row.told_at >= _SECONDS_BETWEEN_LINES):
            row.told_at = now
            say(f"{job.name}: {status}")
