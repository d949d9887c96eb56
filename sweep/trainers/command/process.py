"""Running a command so that nothing of it outlives us, however we end."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# Its stdin closes when we leave the block below, or die.
_WATCHDOG = ["sh", "-c", "read _; kill -KILL 0"]
_SECONDS_BETWEEN_CALLS, _LAST_LINES, _LAST_BYTES = 5, 12, 4000


def run_logged(
    words: Sequence[str],
    folder: str,
    environment: Mapping[str, str],
    log: Path,
    meanwhile: Callable[[], None],
) -> int:
    """Its exit status. Its output is added to the `log`."""
    with (
        log.open("ab") as output,
        subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0) as watchdog,
    ):
        process = subprocess.Popen(
            words,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=watchdog.pid,
        )
        while True:
            meanwhile()
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_SECONDS_BETWEEN_CALLS)


def last_lines(log: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _LAST_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return [line for line in lines if line.strip()][-_LAST_LINES:]
