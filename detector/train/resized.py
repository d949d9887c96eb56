"""Frames at the model's size: decoded once on each machine, then read by every trial."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np

from blur.images import Pixels, decode, resize
from blur.support.files import atomic_file, cache_folder
from blur.support.parallel import map_ahead
from detector.data.dataset import Frame
from detector.recipe import Architecture

# The cache only saves time, so it stops growing well before it could crowd out a checkpoint.
_KEEP_FREE_BYTES = 10 << 30


class ResizedImages:
    def __init__(self, read: Callable[[Frame], bytes], shape: Architecture) -> None:
        self._read, self._shape = read, shape
        self._folder = cache_folder() / "resized-v1" / str(shape.image_size)

    def __call__(self, frame: Frame) -> Pixels:
        path = self._path(frame)
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        pixels = to_model_size(decode(self._read(frame)).pixels, self._shape)
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self._folder).free > _KEEP_FREE_BYTES:
                with atomic_file(path, durable=False) as file:
                    np.save(file, pixels)
        return pixels

    def prepare(self, frames: Sequence[Frame], threads: int) -> None:
        """Read each frame that is not cached yet, so that a bad one shows before training.

        In an order of its own, so that trials which start together share the work.
        """
        shuffled = Random().sample(frames, len(frames))
        lacking = (frame for frame in shuffled if not self._path(frame).exists())
        for _ in map_ahead(self, lacking, threads=threads):
            pass

    def _path(self, frame: Frame) -> Path:
        return self._folder / frame.digest[:2] / f"{frame.digest}.npy"


def to_model_size(pixels: Pixels, shape: Architecture) -> Pixels:
    return resize(pixels, shape.scale_for(pixels.shape[1], pixels.shape[0]))
