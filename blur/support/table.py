"""A table of text, for terminals and for pages."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from blur.support.console import printable

_NEVER_WRAP = 1_000_000


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of_columns(cls, title: str, columns: Mapping[str, Mapping[str, object]]) -> "Table":
        """From each heading's cells by the labels of their rows."""
        labels = dict.fromkeys(label for cells in columns.values() for label in cells)
        rows = [[row, *(str(cells.get(row, "-")) for cells in columns.values())] for row in labels]
        return cls(title, ["", *columns], rows)

    def __str__(self) -> str:
        from rich import console, table

        columns = (table.Column(justify="right") for _ in self.header[1:])
        drawn = table.Table("", *columns, box=None, show_header=False, padding=(0, 1, 0, 2))
        for row in (self.header, *self.rows):
            drawn.add_row(*(printable(cell).replace("\n", " ") for cell in row))
        plain = console.Console(width=_NEVER_WRAP, markup=False, emoji=False)
        text = "".join(segment.text for segment in plain.render(drawn))
        return "\n".join([self.title, *map(str.rstrip, text.splitlines())])
