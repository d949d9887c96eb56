"""Memory settings for commands and workers. A program that calls our API keeps its own."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_is_own_process = False


def tune_own_process() -> None:
    """Stop glibc from handing each frame's or layer's memory back, only to fault it in again."""
    global _is_own_process
    _is_own_process = True
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        for size in (1 << 25, 1 << 28):  # before version 2.35, the first is the most it takes
            mallopt(_M_MMAP_THRESHOLD, size)


@contextmanager
def large_import() -> Iterator[None]:
    """Keep the garbage collector off a library's objects, which it would search for seconds."""
    if not _is_own_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
