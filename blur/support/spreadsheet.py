"""CSV files, with cells that a spreadsheet shows as text instead of running as formulas."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO


@contextmanager
def csv_rows(
    file: IO[bytes], header: Sequence[str]
) -> Iterator[Callable[[Sequence[object]], object]]:
    """Yield a function that writes a row."""
    text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="", write_through=True)
    write = csv.writer(text).writerow
    write(header)
    try:
        yield write
    finally:
        text.detach()


def path_cell(path: str) -> str:
    """`./` defuses the name and leaves it a path to the same file."""
    return f"./{path}" if _could_run(path) else path


def text_cell(text: str) -> str:
    return f"'{text}" if _could_run(text) else text


def _could_run(text: str) -> bool:
    return text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
