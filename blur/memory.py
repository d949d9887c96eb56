"""Sparing our processes the memory management that they have no use for."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """Stop glibc from handing each frame's or layer's memory back, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        for size in (1 << 25, 1 << 28):  # before version 2.35, the first is the most it takes
            mallopt(_M_MMAP_THRESHOLD, size)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For importing torch or MLflow, a quarter of which is spent looking for garbage in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
