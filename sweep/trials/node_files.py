"""The driver's files as a node gets them: from its own copy, or fetched once."""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from blur.images import UnreadableImage, read_unchanged
from blur.support.disk_cache import ArrayCache
from blur.support.errors import InputError
from blur.support.files import atomic_file, digest_of


@dataclass(frozen=True)
class NodeFiles:
    fetch: Callable[[str], bytes] | None = None
    """Asks the driver for the file with a digest. None on the driver's own machine."""

    def path_of(self, path: str, digest: str, scratch: Path) -> str:
        """Away from the driver it is checked, and if this node lacks it, put in `scratch`."""
        if not self.fetch:
            return path
        data = self.read(path, digest)
        if os.path.exists(path):
            return path
        with atomic_file(scratch / digest, durable=False, private=True) as file:
            file.write(data)
        return str(scratch / digest)

    def read(self, path: str, digest: str) -> bytes:
        """The bytes that the driver saw at `path`."""
        if self.fetch and not os.path.exists(path):
            place = self._cache.path("fetched", digest)
            if self._cache.mark_as_used(place) and (kept := self._cache.read(place)) is not None:
                return kept.tobytes()
            if digest_of(data := self.fetch(digest)) != digest:
                raise InputError(f"{path} changed while the sweep ran. Run the same command again.")
            self._cache.keep_within_cap(place, np.frombuffer(data, np.uint8))
            return data
        try:
            return read_unchanged(path, digest)
        except UnreadableImage as error:
            raise InputError(
                f"{path} on the node {socket.gethostname()}: {error}. Update or remove that node's "
                "copy, or if the file was just edited, run the command again."
            ) from error

    @cached_property
    def _cache(self) -> ArrayCache:
        return ArrayCache()
