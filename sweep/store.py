"""A folder of whole files, on a disk or in S3."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any

from blur.support.errors import InputError
from blur.support.files import PARTIAL_SUFFIX, atomic_file
from sweep.options import without_secrets


class Store:
    """Names are relative paths. A file appears complete or not at all."""

    def __init__(self, location: str | Path, folder: str = "") -> None:
        self._arguments = str(location), folder
        self._s3: Any = None
        if self._arguments[0].startswith("s3://"):
            from pyarrow.fs import FileSystem

            try:
                self._s3, root = FileSystem.from_uri(location)
            except (OSError, ValueError) as error:
                shown = without_secrets(str(location))
                cause = str(error).replace(str(location), shown)
                raise InputError(f"--storage {shown} cannot be opened: {cause}") from error
        elif "://" in str(location):
            raise InputError(
                f"--storage {without_secrets(str(location))}: give a folder or s3://..."
            )
        else:
            root = os.path.abspath(os.path.expanduser(location))
            self._arguments = root, folder
        self._root = posixpath.join(root, folder).rstrip("/")

    def __reduce__(self) -> tuple[Any, ...]:
        """Each node opens S3 with its own credentials."""
        return Store, self._arguments

    def __str__(self) -> str:
        return f"s3://{self._root}" if self._s3 else self._root

    def names(self, folder: str) -> list[str]:
        """The files directly in `folder`, sorted."""
        if self._s3:
            from pyarrow.fs import FileSelector

            found = self._s3.get_file_info(FileSelector(self._path(folder), allow_not_found=True))
            return sorted(info.base_name for info in found if info.is_file)
        paths = Path(self._path(folder)).glob("*")
        return sorted(p.name for p in paths if p.is_file() and p.suffix != PARTIAL_SUFFIX)

    def has(self, name: str) -> bool:
        if self._s3:
            return bool(self._s3.get_file_info(self._path(name)).is_file)
        return os.path.isfile(self._path(name))

    def read(self, name: str) -> bytes:
        if self._s3:
            with self._s3.open_input_file(self._path(name)) as file:
                return file.read()
        return Path(self._path(name)).read_bytes()

    def write(self, name: str, data: bytes, *, durable: bool = True) -> None:
        if self._s3:
            # Not in a `with`: closing the stream after an error would commit half a file.
            stream = self._s3.open_output_stream(self._path(name), compression=None)
            stream.write(data)
            stream.close()
        else:
            with atomic_file(Path(self._path(name)), durable=durable) as file:
                file.write(data)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            if self._s3:
                self._s3.delete_file(self._path(name))
            else:
                os.unlink(self._path(name))

    def clear_partial_files(self, folder: str) -> None:
        """Remove what a killed writer left."""
        if not self._s3:
            for path in Path(self._path(folder)).rglob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
                path.unlink(missing_ok=True)

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name)
