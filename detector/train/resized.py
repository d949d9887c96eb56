"""Frames at the model's size: decoded once on each machine, in a cache of bounded size."""

import math
import os
import shutil
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np
from filelock import FileLock

from blur.images import Pixels, decode, resize
from blur.support.errors import InputError, is_disk_full
from blur.support.files import atomic_file, cache_folder
from blur.support.parallel import map_ahead
from detector.data.dataset import Frame
from detector.recipe import Architecture

_DEFAULT_GIB = "16"
_BLOCK_BYTES = 4096


class ResizedImages:
    """The cache only saves time: a frame that is not in it, or not whole, is decoded again."""

    def __init__(self, read: Callable[[Frame], bytes], shape: Architecture) -> None:
        self._read, self._shape = read, shape
        self._folder = cache_folder()
        self._is_full = False

    def __call__(self, frame: Frame) -> Pixels:
        with suppress(OSError):
            stored = np.fromfile(self._path(frame), np.uint8)
            if stored[-4:].tobytes() == _checksum(frame, stored[:-4]):
                return stored[:-4].reshape(*self._shape.size_for(frame.width, frame.height), 3)
            self._path(frame).unlink()
        return self._resized(frame)

    def prepare(self, frames: Sequence[Frame]) -> None:
        """Read each frame that is not cached, so that a bad one shows now, and keep what fits."""
        needed = {self._path(frame): frame for frame in frames}
        with FileLock(self._folder / "resizing.lock"):
            lacking = [frame for path, frame in needed.items() if not _mark_as_used(path)]
            totals = list(accumulate(map(self._bytes_for, lacking), initial=0))
            room = self._evict(_cap(), wanted=totals[-1], spare=needed)
            fitting = sum(total <= room for total in totals[1:])
            for work, part in ((self._keep, lacking[:fitting]), (self._read, lacking[fitting:])):
                for _ in map_ahead(work, part):
                    pass
            if self._is_full:  # a quota, which the disk's free room does not show
                self.give_back_room()

    def give_back_room(self) -> bool:
        """Halve the cache, and say whether it held anything."""
        size = sum(stat.st_size for stat in self._files().values())
        self._evict(size // 2)
        return size > 0

    def _resized(self, frame: Frame) -> Pixels:
        scale = self._shape.scale_for(frame.width, frame.height)
        return resize(decode(self._read(frame)).pixels, scale)

    def _keep(self, frame: Frame) -> None:
        pixels = self._resized(frame)
        try:
            with atomic_file(self._path(frame), durable=False, private=True) as file:
                file.writelines([pixels.data, _checksum(frame, pixels)])
        except OSError as error:
            self._is_full |= is_disk_full(error)

    def _evict(self, cap: int, *, wanted: int = 0, spare: Collection[Path] = ()) -> int:
        """Delete the least recently used until `wanted` bytes fit, and return the room left."""
        files = self._files()
        used = sum(stat.st_size for stat in files.values())
        room = min(cap, (used + shutil.disk_usage(self._folder).free) // 2) - used
        for path in sorted(files, key=lambda path: (path in spare, files[path].st_mtime)):
            if room < (0 if path in spare else wanted):
                path.unlink(missing_ok=True)
                room += files[path].st_size
        return room

    def _files(self) -> dict[Path, os.stat_result]:
        files = {}
        for path in self._folder.glob("resized-*/*/*/*"):
            with suppress(FileNotFoundError):
                files[path] = path.stat()
        return files

    def _bytes_for(self, frame: Frame) -> int:
        return 3 * math.prod(self._shape.size_for(frame.width, frame.height)) + _BLOCK_BYTES

    def _path(self, frame: Frame) -> Path:
        size = (
            "same"
            if self._shape.scale_for(frame.width, frame.height) == 1
            else self._shape.image_size
        )
        return self._folder / f"resized-v3/{size}/{frame.digest[:2]}" / frame.digest


def _cap() -> int:
    text = os.environ.get("BLURSWEEP_CACHE_GIB") or _DEFAULT_GIB
    try:
        return round(float(text) * 2**30)
    except (ValueError, OverflowError):
        raise InputError(f"BLURSWEEP_CACHE_GIB cannot be `{text}`. Give a number.") from None


def _mark_as_used(path: Path) -> bool:
    with suppress(OSError):
        os.utime(path)
        return True
    return False


def _checksum(frame: Frame, pixels: Pixels) -> bytes:
    return zlib.crc32(pixels.data, zlib.crc32(frame.digest.encode())).to_bytes(4)
