"""Where caches live, and writing that leaves a whole file or none."""

import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

from blur.support.console import echo
from blur.support.errors import InputError

PARTIAL_SUFFIX = ".partial"


def cache_folder() -> Path:
    """It holds frames, so it is closed to other users."""
    import platformdirs  # here, so that training and the GPU benchmark run without it

    folder = platformdirs.user_cache_path("blursweep", appauthor=False)
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            with suppress(PermissionError):  # one that another user has opened to us
                folder.chmod(0o700)
            return folder
    return _temporary_cache(folder)


@cache
def _temporary_cache(usual: Path) -> Path:
    folder = Path(tempfile.gettempdir(), f"blursweep-cache-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    if (stat := folder.lstat()).st_uid != os.getuid() or stat.st_mode & 0o077:
        raise InputError(f"{usual} is read-only. Set XDG_CACHE_HOME to a folder that is writable.")
    echo(f"{usual} cannot be written to, so the cache is kept in {folder}.")
    return folder


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def fingerprint(value: object) -> str:
    """A short name for anything that JSON can hold."""
    return digest_of(json.dumps(value, sort_keys=True).encode())[:16]


@contextmanager
def atomic_file(path: Path, *, durable: bool = True, private: bool = False) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        partial.touch(0o600 if private else 0o666)
        with partial.open("r+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_file(path) as file:
        file.write(data)
