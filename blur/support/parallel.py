"""Ordered work on threads, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """Those that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # no container, or "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores or 1, quota // period)
    return cores or 1


def map_ahead(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    threads: int | None = None,
    ahead: int = 4,
) -> Iterator[Result]:
    """Like `map`, but on threads that each run `ahead` items ahead of the reader."""
    threads = threads or usable_cores()
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= ahead * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class BackgroundWorker(ThreadPoolExecutor):
    """Does one thing at a time while the caller goes on. Its error is raised by the next call."""

    def __init__(self) -> None:
        super().__init__(1)
        self._running: Future[object] | None = None

    def start(self, work: Callable[[Item], object], item: Item) -> None:
        self.wait()
        self._running = self.submit(work, item)

    def wait(self) -> None:
        try:
            if self._running:
                self._running.result()
        finally:  # a failed future that its own traceback leads back to would keep all else alive
            self._running = None
