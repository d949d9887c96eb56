"""The driver's files as a node gets them: from its own copy, or fetched once."""

import os
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from blur.support.errors import InputError
from blur.support.files import atomic_file, cache_folder, digest_of


@dataclass(frozen=True)
class NodeFiles:
    fetch: Callable[[str], bytes] | None = None
    """Asks the driver for the file with a digest. None on the driver's own machine."""

    def read(self, path: str, digest: str) -> bytes:
        """The bytes that the driver saw at `path`."""
        if os.path.exists(path) or self.fetch is None:
            return _verified(path, digest)
        kept = cache_folder() / "fetched" / digest[:2] / digest
        if kept.exists() and digest_of(data := kept.read_bytes()) == digest:
            return data
        data = self.fetch(digest)
        if digest_of(data) != digest:
            raise InputError(f"{path} changed while the sweep ran. Run the same command again.")
        with atomic_file(kept, durable=False) as file:
            file.write(data)
        return data

    def one_at_a_time(self) -> AbstractContextManager[object]:
        """Held while fetching, so that trials on one node do not all fetch the same files."""
        if self.fetch is None:
            return nullcontext()
        cache_folder().mkdir(parents=True, exist_ok=True)
        return FileLock(cache_folder() / f"fetching-{socket.gethostname()}.lock")


def _verified(path: str, digest: str) -> bytes:
    if os.path.isfile(path) and digest_of(data := Path(path).read_bytes()) == digest:
        return data
    raise InputError(
        f"{path} on the node {socket.gethostname()} differs from the file that the driver read. "
        "Update or remove that node's copy, or if the file was just edited, run the command again."
    )
