"""Trials' progress on stderr: a bar for each on a terminal, plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TextColumn

from blur.support.console import duration, echo, printable
from detector.history import History
from sweep.trials.job import Executor, Job, Update

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BEFORE_WAITING_IS_TOLD = 30


class TrialProgress(Progress):
    def __init__(
        self,
        jobs: Sequence[Job],
        seconds_left: Callable[[], float | None],
        executor: Executor,
        warned: set[str],
    ) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=math.inf,
        )
        self._can_grow, self._request = executor.can_grow, jobs[0].resources
        self._seconds_left = seconds_left
        self._whole = self.add_task("The whole sweep", total=None, status="", visible=False)
        self._bars: dict[str, Task] = {}
        self._warned = warned
        self._waiting = {job.key for job in jobs}
        self._changed_at = time.monotonic()

    def stop(self) -> None:
        self.update(self._whole, visible=False)
        with suppress(OSError):  # after a hang-up
            super().stop()

    def show(self, job: Job, update: Update) -> None:
        if update.state != "running" or job.key in self._waiting:
            self._changed_at = time.monotonic()
        (self._waiting.add if update.state == "retrying" else self._waiting.discard)(job.key)
        if update.state == "running":
            warnings = update.history.warnings if update.history else ()
            for note in sorted(set(warnings) - self._warned):
                self._warned.add(note)
                echo(f"{job.name}: warning: {note}")
            self._show_running(job, update.history, update.status)
            return
        # Only running trials have a bar, so that a long grid fits on the screen.
        if bar := self._bars.pop(job.key, None):
            self.remove_task(bar.id)
        detail = f". {update.cause}" if update.cause else ""
        if update.metrics:
            detail = f", {job.split} AP {update.metrics['ap']:.2f}"
        elif update.state == "stopped" and update.history:
            detail = f", as it trails at step {update.history.step:,}"
        echo(f"{job.name}: {update.state}{detail}")

    def tick(self) -> None:
        """Say so, once, when trials wait for anything but their turn."""
        is_held_up = self._waiting and (self._can_grow or not self._bars)
        if is_held_up and time.monotonic() - self._changed_at > _SECONDS_BEFORE_WAITING_IS_TOLD:
            self._changed_at = math.inf
            source = "the autoscaler to add a node" if self._can_grow else "a node"
            echo(
                f"Waiting for {source} with {self._request} free: {len(self._waiting)} to start."
                + " If none comes, `ray status --verbose` says why." * self._can_grow
            )

    def _show_running(self, job: Job, history: History | None, own_status: str) -> None:
        if job.key not in self._bars:
            self.add_task(printable(job.name), total=job.training.steps, status="", told_at=None)
            self._bars[job.key] = self.tasks[-1]
        bar, now = self._bars[job.key], time.monotonic()
        if history is None or history.step == job.training.steps:
            status = "evaluating" if history else "reading images"
            self.update(bar.id, completed=history.step if history else 0, status=status)
            if job.split == "test" and self.disable:
                echo(f"{job.name}: started")
            return
        status, told_at = f"step {history.step:,} of {job.training.steps:,}", bar.fields["told_at"]
        self.update(bar.id, completed=history.step)
        if own_status:
            status = own_status
        elif told_at is None:
            status = f"{'resumed at' if history.step else 'started,'} {status}, on {history.host}"
        elif history.loss and bar.time_remaining:
            left = timedelta(seconds=bar.time_remaining)
            status += f", loss {history.loss[-1][1]:.3f}, {left} left"
        is_due = told_at is None or now - told_at >= _SECONDS_BETWEEN_LINES
        self.update(bar.id, status=status, told_at=now if is_due else told_at)
        seconds = self._seconds_left()
        whole = f"about {duration(seconds)} left" if seconds else ""
        self.update(self._whole, status=whole, visible=bool(whole))
        if is_due and self.disable:
            echo(
                f"{job.name}: {status}. The whole sweep: {whole}"
                if whole
                else f"{job.name}: {status}"
            )
