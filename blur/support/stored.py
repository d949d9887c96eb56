"""Reading back what we stored: checked against its format and its type."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from blur.support.errors import InputError

Value = TypeVar("Value")


class Damaged(InputError):
    """A stored file is missing, or not as it was written."""


class _TooNew(Exception):
    pass


@contextmanager
def reading(path: object, remedy: str) -> Iterator[None]:
    """Turn whatever parsing a damaged file raises into one message."""
    try:
        yield
    except _TooNew as error:
        raise InputError(f"{path} has format {error}. Upgrade blursweep to read it.") from None
    except Exception as error:
        is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
        if isinstance(error, OSError | MemoryError) and not is_missing:
            raise
        state = "missing" if is_missing else "damaged, or not blursweep's"
        raise Damaged(f"{path} is {state}. {remedy}") from error


def from_json(data: bytes, kind: type[Value], *, newest_format: int | None = None) -> Value:
    """Call this inside `reading`."""
    document = json.loads(data)
    if newest_format and document["format"] > newest_format:
        raise _TooNew(document["format"])
    return msgspec.convert(document, kind)


def to_json(value: object, *, indent: int | None = None) -> bytes:
    return json.dumps(msgspec.to_builtins(value), indent=indent, allow_nan=False).encode() + b"\n"
