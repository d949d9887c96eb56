"""Frames at the model's size, decoded once on each machine."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path

from blur.images import Pixels, decode, resize
from blur.support.disk_cache import BLOCK_BYTES, ArrayCache
from blur.support.parallel import map_ahead
from detector.data.dataset import Frame
from detector.recipe import Architecture


class ResizedImages:
    def __init__(self, read: Callable[[Frame], bytes], shape: Architecture) -> None:
        self._read, self._shape, self.cache = read, shape, ArrayCache()

    def __call__(self, frame: Frame) -> Pixels:
        if (stored := self.cache.read(self._path(frame))) is None:
            return self._resized(frame)
        return stored.reshape(self._size(frame))

    def prepare(self, frames: Sequence[Frame], *, more: int = 0) -> bool:
        """Read each frame that is not cached, so that a bad one shows now, and keep what fits.

        Returns whether there is room for `more` bytes besides.
        """
        needed, cache = {self._path(frame): frame for frame in frames}, self.cache
        with cache.lock():
            lacking = [frame for path, frame in needed.items() if not cache.mark_as_used(path)]
            sizes = (math.prod(self._size(frame)) + BLOCK_BYTES for frame in lacking)
            totals = list(accumulate(sizes, initial=0))
            room = cache.make_room(totals[-1] + more, spare=needed)
            fitting = sum(total <= room for total in totals[1:])
            for work, part in ((self._keep, lacking[:fitting]), (self._read, lacking[fitting:])):
                for _ in map_ahead(work, part):
                    pass
            if cache.is_full:
                cache.shrink()
        return totals[-1] + more <= room

    def _resized(self, frame: Frame) -> Pixels:
        scale = self._shape.scale_for(frame.width, frame.height)
        return resize(decode(self._read(frame)).pixels, scale)

    def _keep(self, frame: Frame) -> None:
        self.cache.keep(self._path(frame), self._resized(frame))

    def _size(self, frame: Frame) -> tuple[int, int, int]:
        return *self._shape.size_for(frame.width, frame.height), 3

    def _path(self, frame: Frame) -> Path:
        is_same = self._shape.scale_for(frame.width, frame.height) == 1
        return self.cache.path("same" if is_same else self._shape.image_size, frame.digest)
