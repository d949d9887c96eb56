"""Running a command so that nothing of it outlives us, however we end."""

import os
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

# Ends its process group when its stdin closes. It detaches, since Ray kills a worker's children.
_WATCHDOG = ["sh", "-c", "exec 3<&0; (read _ <&3; kill -KILL 0) &"]
_SECONDS_BETWEEN_CALLS, _LAST_LINES, _LAST_BYTES = 5, 12, 4000


def run_logged(
    words: Sequence[str],
    folder: str,
    environment: Mapping[str, str],
    log: Path,
    meanwhile: Callable[[], None],
) -> int:
    """Its exit status. Its output is added to the `log`."""
    with log.open("ab") as output, _process_group() as group:
        process = subprocess.Popen(
            words,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=group,
        )
        while True:
            meanwhile()
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_SECONDS_BETWEEN_CALLS)


@contextmanager
def _process_group() -> Iterator[int]:
    """A new one, which is killed when we leave the block, or die."""
    pipe = subprocess.PIPE
    watchdog = subprocess.Popen(_WATCHDOG, stdin=pipe, stdout=pipe, process_group=0)
    try:
        yield watchdog.pid
    finally:
        watchdog.communicate()


def last_lines(log: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _LAST_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return [line for line in lines if line.strip()][-_LAST_LINES:]
