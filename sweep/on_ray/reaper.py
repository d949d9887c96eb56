"""Ending a private Ray with the driver. After a `kill -9`, its agents would linger for a minute."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def reaped(processes: set[psutil.Process], folder: str) -> Iterator[None]:
    """However this process ends, `processes` and `folder` go no later than this block does."""
    command = [sys.executable, "-P", __file__, folder, *(str(process.pid) for process in processes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _reap(folder: str, pids: list[str]) -> None:
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()  # returns once the driver has closed the pipe, or died
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # psutil also knows a pid that has been reused
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.argv[1], sys.argv[2:])
