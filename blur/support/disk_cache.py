"""Arrays that are costly to make or to fetch, kept on each machine's disk within a cap."""

import os
import shutil
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from blur.support.errors import InputError, is_disk_full
from blur.support.files import atomic_file, cache_folder

BLOCK_BYTES = 4096
"""What a file may take beyond its content."""
_DEFAULT_GIB = "16"
Bytes = NDArray[np.uint8]


class ArrayCache:
    """It only saves time: what is not in it, or not whole, is made again."""

    def __init__(self) -> None:
        self._folder, self._room = cache_folder(), 0
        self.is_full = False
        """Whether a write met a quota, which the disk's free room does not show."""

    def path(self, kind: object, digest: str) -> Path:
        return self._folder / f"resized-v3/{kind}/{digest[:2]}/{digest}"

    def lock(self) -> FileLock:
        return FileLock(self._folder / "resizing.lock")

    def read(self, path: Path) -> Bytes | None:
        with suppress(OSError):
            stored = np.fromfile(path, np.uint8)
            if stored[-4:].tobytes() == _checksum(path, stored[:-4]):
                return stored[:-4]
            path.unlink()
        return None

    def keep(self, path: Path, values: Bytes) -> None:
        try:
            with atomic_file(path, durable=False, private=True) as file:
                file.writelines([values.data, _checksum(path, values)])
        except OSError as error:
            self.is_full |= is_disk_full(error)

    def keep_within_cap(self, path: Path, values: Bytes) -> None:
        """For what comes one file at a time. Room is made for many at once, since that is slow."""
        if self._room < len(values):
            self._room = min(wanted := _cap() // 16, self.make_room(wanted, ()))
        if self._room >= len(values):
            self._room -= len(values)
            self.keep(path, values)

    def mark_as_used(self, path: Path) -> bool:
        """False if it is not there."""
        with suppress(OSError):
            os.utime(path)
            return True
        return False

    def make_room(self, wanted: int, spare: Collection[Path]) -> int:
        """Delete the least recently used until `wanted` bytes fit, and return the room left."""
        return self._evict(_cap(), wanted, spare)

    def shrink(self) -> bool:
        """Halve the cache, and say whether it held anything."""
        size = sum(stat.st_size for stat in self._files().values())
        self._evict(size // 2, 0, ())
        return size > 0

    def _evict(self, cap: int, wanted: int, spare: Collection[Path]) -> int:
        files = self._files()
        used = sum(stat.st_size for stat in files.values())
        room = min(cap, (used + shutil.disk_usage(self._folder).free) // 2) - used
        for path in sorted(files, key=lambda path: (path in spare, files[path].st_mtime)):
            if room < (0 if path in spare else wanted):
                with suppress(OSError):
                    path.unlink(missing_ok=True)
                    room += files[path].st_size
        return room

    def _files(self) -> dict[Path, os.stat_result]:
        files = {}
        for path in self._folder.glob("resized-*/*/*/*"):
            with suppress(FileNotFoundError):
                files[path] = path.stat()
        return files


def _cap() -> int:
    text = os.environ.get("BLURSWEEP_CACHE_GIB") or _DEFAULT_GIB
    try:
        return round(float(text) * 2**30)
    except (ValueError, OverflowError):
        raise InputError(f"BLURSWEEP_CACHE_GIB cannot be `{text}`. Give a number.") from None


def _checksum(path: Path, values: Bytes) -> bytes:
    return zlib.crc32(values.data, zlib.crc32(path.name.encode())).to_bytes(4)
