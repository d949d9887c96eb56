"""A setting for commands and workers. A program that calls our API keeps its own."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from handing each frame's or layer's memory back, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        for size in (1 << 25, 1 << 28):  # before version 2.35, the first is the most it takes
            mallopt(_M_MMAP_THRESHOLD, size)
