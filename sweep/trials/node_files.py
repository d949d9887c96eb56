"""The driver's files as a node gets them: from its own copy, or fetched once."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from blur.images import UnreadableImage, read_unchanged
from blur.support.errors import InputError
from blur.support.files import atomic_file, cache_folder, digest_of


@dataclass(frozen=True)
class NodeFiles:
    fetch: Callable[[str], bytes] | None = None
    """Asks the driver for the file with a digest. None on the driver's own machine."""

    def path_of(self, path: str, digest: str) -> str:
        """Where this node has that file. Away from the driver, it is checked first."""
        if not self.fetch:
            return path
        self.read(path, digest)
        return path if os.path.exists(path) else str(_kept(digest))

    def read(self, path: str, digest: str) -> bytes:
        """The bytes that the driver saw at `path`."""
        if self.fetch and not os.path.exists(path):
            kept = _kept(digest)
            with suppress(UnreadableImage):
                return read_unchanged(kept, digest)
            if digest_of(data := self.fetch(digest)) != digest:
                raise InputError(f"{path} changed while the sweep ran. Run the same command again.")
            with atomic_file(kept, durable=False, private=True) as file:
                file.write(data)
            return data
        try:
            return read_unchanged(path, digest)
        except UnreadableImage as error:
            raise InputError(
                f"{path} on the node {socket.gethostname()}: {error}. Update or remove that node's "
                "copy, or if the file was just edited, run the command again."
            ) from error


def _kept(digest: str) -> Path:
    return cache_folder() / "fetched" / digest[:2] / digest
