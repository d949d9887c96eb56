"""What every command shares: flags from a dataclass, one-line errors and exit statuses."""

import atexit
import errno
import gc
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FrameType
from typing import TypeVar

import tyro

from blur.support.errors import InputError, WorkError
from blur.support.memory import tune_own_process

Options = TypeVar("Options")

_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def run_command(
    options_type: type[Options],
    main: Callable[[Options], int],
    argv: Sequence[str] | None,
    prog: str,
) -> int:
    """Parse the flags, call `main` and return the exit status."""
    style = tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone
    received = _interrupt_on_signals()
    tune_own_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return main(tyro.cli(options_type, args=argv, prog=prog, config=style))
    except KeyboardInterrupt:
        say("Interrupted.")
        return 128 + (received[0] if received else signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, WorkError) as error:
        say(f"error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        say(f"error: {explain(error)}")
        return 1 if error.errno in (errno.ENOSPC, errno.EDQUOT, None) else 2
    finally:
        atexit.register(gc.freeze)  # collecting torch's and Ray's objects at exit takes seconds


def explain(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{where}the disk is full. Free some room, then run the same command again."
    return f"{where}{error.strerror or error}."


def say(message: str) -> None:
    """Tell the user on stderr, unless the terminal has gone."""
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Spell out control characters, with which a file or class name could drive a terminal."""
    unsafe = "[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)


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
