"""What every command shares: flags from a dataclass, one-line errors and exit statuses."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Generic, TypeVar

import tyro

from blur.support.console import echo
from blur.support.errors import InputError, WorkError, explain, is_disk_full
from blur.support.memory import keep_freed_memory

Options = TypeVar("Options")
_STYLE = tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone
_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@dataclass(frozen=True)
class Command(Generic[Options]):
    options: type[Options]
    work: Callable[[Options], None]
    name: str

    def __call__(self, argv: Sequence[str] | None = None, prog: str | None = None) -> int:
        """Parse the flags, do the work and return the exit status."""
        received = _interrupt_on_signals()
        keep_freed_memory()
        if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name need not fit the locale
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            self.work(tyro.cli(self.options, args=argv, prog=prog or self.name, config=_STYLE))
        except KeyboardInterrupt:
            echo("Interrupted.")
            return 128 + (received[0] if received else signal.SIGINT)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (InputError, WorkError) as error:
            echo(f"error: {error}")
            return 2 if isinstance(error, InputError) else 1
        except OSError as error:
            echo(f"error: {explain(error)}")
            return 1 if is_disk_full(error) or error.errno is None else 2
        return 0


def _interrupt_on_signals() -> list[int]:
    """Make SIGTERM and a hang-up unwind as Ctrl-C does. The list fills with the signals seen."""
    received: list[int] = []

    def interrupt(number: int, _frame: FrameType | None) -> None:
        received.append(number)
        raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            ignored_by_nohup = (
                number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
            )
            if not ignored_by_nohup:
                signal.signal(number, interrupt)
    return received
