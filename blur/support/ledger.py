"""Writing into a folder that users also keep files in, without replacing any of theirs."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from blur.support.errors import InputError
from blur.support.files import atomic_file

LEDGER = ".blursweep-wrote"


class Ledger:
    """A hidden list of each file that we wrote in a folder, with its digest."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._path = self.folder / LEDGER
        self._lines = set(self._path.read_bytes().split()) if self._path.is_file() else set()

    @property
    def names(self) -> set[str]:
        return {unquote(line.rpartition(b":")[0], errors="surrogateescape") for line in self._lines}

    def claim(self, names: Iterable[str], flag: str) -> None:
        for name in names:
            if (self.folder / name).exists() and self._line_now(name) not in self._lines:
                raise InputError(
                    f"{self.folder / name} is not blursweep's, or was edited since, and is never "
                    f"replaced. Move it, or give {flag} another folder."
                )

    @contextmanager
    def file(self, name: str, *, durable: bool = True) -> Iterator[Any]:
        with atomic_file(self.folder / name, durable=durable) as file:
            yield file
            file.seek(0)
            self._note(_line(name, file))  # first, so that no kill leaves a file unlisted

    def _line_now(self, name: str) -> bytes:
        with (self.folder / name).open("rb") as file:
            return _line(name, file)

    def _note(self, line: bytes) -> None:
        if line not in self._lines:
            with self._path.open("ab") as ledger:
                ledger.write(b"\n" + line)
            self._lines.add(line)


def begins_with(path: Path, start: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _line(name: str, file: Any) -> bytes:
    digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return f"{quote(name, errors='surrogateescape')}:{digest}".encode()
