"""A folder of whole files, on a disk or in S3."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pyarrow.fs import FileSelector, FileSystem

from blur.support.errors import InputError
from blur.support.files import PARTIAL_SUFFIX, atomic_file
from sweep.options import without_secrets


@dataclass(frozen=True)
class Store:
    """Names are relative paths. A file appears complete or not at all."""

    location: str
    """An absolute path, or an s3:// URI."""
    folder: str = ""

    def __str__(self) -> str:
        return posixpath.normpath(self._path("")) if self.is_local else f"s3://{self._path('')}"

    @property
    def is_local(self) -> bool:
        return not self.location.startswith("s3://")

    def under(self, folder: str) -> "Store":
        return Store(self.location, posixpath.join(self.folder, folder))

    def is_vacant(self) -> bool:
        return not self.has("") and not self.names(deep=True)

    def names(self, folder: str = "", *, deep: bool = False) -> list[str]:
        """The files in `folder`, sorted, and relative to it."""
        top = self._path(folder)
        found = self._files.get_file_info(FileSelector(top, allow_not_found=True, recursive=deep))
        paths = (i.path for i in found if i.is_file and not i.path.endswith(PARTIAL_SUFFIX))
        return sorted(path.removeprefix(f"{top}/") for path in paths)

    def has(self, name: str) -> bool:
        return bool(self._files.get_file_info(self._path(name)).is_file)

    def read(self, name: str) -> bytes:
        with self._files.open_input_file(self._path(name)) as file:
            return file.read()

    def write(self, name: str, data: bytes, *, durable: bool = True) -> None:
        if self.is_local:
            with atomic_file(Path(self._path(name)), durable=durable) as file:
                file.write(data)
        else:  # not in a `with`: closing the stream after an error would commit half a file
            stream = self._files.open_output_stream(self._path(name), compression=None)
            stream.write(data)
            stream.close()

    @contextmanager
    def writing_together(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Write all aside first, so that a full disk changes none. They move in after the block."""
        try:
            for name, data in files.items():
                self.write(f"{name}.next", data)
            yield
            for name in files:
                self._files.move(self._path(f"{name}.next"), self._path(name))
        finally:
            for name in files:
                self.delete(f"{name}.next")

    def copy_missing_to(self, other: "Store") -> None:
        for name in sorted(set(self.names(deep=True)) - set(other.names(deep=True))):
            other.write(name, self.read(name))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._files.delete_file(self._path(name))

    def clear_partial_files(self, folder: str = "") -> None:
        """Remove what a killed writer left."""
        if self.is_local:
            for path in Path(self._path(folder)).rglob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
                path.unlink(missing_ok=True)

    @property
    def _files(self) -> Any:
        return _open(self.location)[0]

    def _path(self, name: str) -> str:
        return posixpath.join(_open(self.location)[1], self.folder, name).rstrip("/")


@cache
def _open(location: str) -> tuple[Any, str]:
    """On first use, so that each node opens S3 with its own credentials."""
    try:
        return FileSystem.from_uri(location)
    except (OSError, ValueError) as error:
        shown = without_secrets(location)
        cause = str(error).replace(location, shown)
        raise InputError(f"{shown} cannot be opened: {cause}") from error
