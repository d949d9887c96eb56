"""Messages and progress, on stderr. Rich is loaded only to draw."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SECONDS_BETWEEN_LINES = 10


def echo(message: str) -> None:
    """Tell the user, unless the terminal has gone."""
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Spell out control characters, with which a file or class name could drive a terminal."""
    unsafe = "[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("s", "x")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return counted(max(1, round(seconds)), "second")
    if seconds < 90 * 60:
        return counted(round(seconds / 60), "minute")
    return f"{seconds / 3600:.1f} hours" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the count so far: a bar on a terminal, else a line at times."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda done: bar.update(task, completed=done)
        return

    shown_at = time.monotonic()

    def show(done: float) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            echo(f"{label}: {int(done):,} of {total:,} ({done / max(total, 1):.0%})")

    yield show
