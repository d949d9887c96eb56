"""A table of text, for terminals and for pages."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from blur.support.command import printable


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        """Aligned columns: the first to the left, the others to the right. Nothing is cut."""
        rows = [[printable(c).replace("\n", " ") for c in row] for row in (self.header, *self.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = [self.title]
        for row in rows:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            others = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
            lines.append("  " + "   ".join([row[0] + gaps[0], *others]).rstrip())
        return "\n".join(lines)


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("s", "x")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"
