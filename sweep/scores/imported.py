"""A user's own scores: a column of a table, as a program or a spreadsheet saves it."""

import csv
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from blur.support.errors import InputError, listed
from blur.support.values import grouped
from blur.tree import is_image
from detector.data.dataset import Dataset
from detector.data.readers.documents import load_text, number
from detector.data.readers.finder import ImageFinder

Row = tuple[str, str]
_THOUSANDS = {".": "[,' \u00a0\u202f\u2019]", ",": "[.' \u00a0\u202f\u2019]"}
# For each decimal mark: how a spreadsheet shows a number with it.
_NUMBER = {
    mark: re.compile(rf"[-+]?([1-9]\d{{0,2}}({apart}\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, apart in _THOUSANDS.items()
}
_FLAGS = {"true": "1", "false": "0"}


class Column(NamedTuple):
    """From `FILE.csv`, `FILE.csv:NAME` or `FILE.csv:-NAME`."""

    path: Path
    name: str = ""
    is_reversed: bool = False
    """Its scores are then negated, so that the high ones are dropped."""

    @classmethod
    def parse(cls, measure: str) -> "Column | None":
        """None if it names no file."""
        text = os.path.expanduser(measure)
        if os.path.isfile(text):
            return cls(Path(text))
        for colon in re.finditer(":", text):
            if os.path.isfile(file := text[: colon.start()]):
                name = text[colon.end() :]
                return cls(Path(file), name.removeprefix("-"), name.startswith("-"))
        return None

    @property
    def measure(self) -> str:
        suffix = f":{'-' * self.is_reversed}{self.name}" if self.name or self.is_reversed else ""
        return self.path.stem + suffix


class ImportedScores(NamedTuple):
    by_name: dict[str, float]
    reversed_flag: str
    """The `--measure` that drops the other end."""


def read_scores(column: Column, dataset: Dataset) -> ImportedScores:
    """One for each training frame. Rows about other files are passed over."""
    faults: list[str] = []
    heading, rows, delimiter = _read_rows(column)
    cells, scores = _by_frame(rows, dataset, faults), {}
    parse = _number_parser([cell for _, cell in rows], delimiter)
    for frame in dataset.splits["train"]:
        match cells.get(frame.name, []):
            case []:
                faults.append(f"{frame.name} has no row")
            case [cell]:
                try:
                    scores[frame.name] = 0.0 - parse(cell) if column.is_reversed else parse(cell)
                except ValueError:
                    faults.append(f"{frame.name}: {cell!r:.40} is not a number")
            case several:
                faults.append(f"{frame.name} has {len(several)} rows")
    if faults:
        raise InputError(f"{column.path} must give each training frame one score.{listed(faults)}")
    return ImportedScores(scores, f"{column.path}:{'' if column.is_reversed else '-'}{heading}")


def _read_rows(column: Column) -> tuple[str, list[Row], str]:
    """The column's heading if it has one, each row's image and score, and the delimiter."""
    lines = load_text(column.path).splitlines()
    lines = [line for line in lines if line and not line.startswith("sep=")] or [""]
    delimiter = next((mark for mark in "\t;" if mark in lines[0]), ",")
    try:
        table = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{column.path} is not a table: {error}.") from error
    table = [[cell.strip() for cell in row] for row in table if any(row)] or [[]]
    header = table[0]
    image, score = _find_columns(table, column)
    # What spills past the header is kept, or an unquoted 1,5 would pass for 1.
    rows = [
        (row[image], delimiter.join([*row[score : score + 1], *filter(None, row[len(header) :])]))
        for row in table
        if len(row) > image
    ]
    return "" if any(map(is_image, header)) else header[score], rows, delimiter


def _find_columns(table: Sequence[Sequence[str]], column: Column) -> tuple[int, int]:
    header = [cell.casefold() for cell in table[0]]
    with_images = (
        n for row in table for n, cell in enumerate(row[: len(header)]) if is_image(cell)
    )
    image = header.index("image") if "image" in header else next(with_images, 0)
    others = [n for n, heading in enumerate(header) if heading and n != image]
    named = [n for n in others if header[n] == (column.name or "score").casefold()]
    if len(found := named or ([] if column.name else others)) == 1:
        return image, found[0]
    if not others:
        raise InputError(f"{column.path} needs a column of images, and one of scores.")
    lack = f"no one column `{column.name}`" if column.name else "several columns"
    raise InputError(
        f"{column.path} has {lack}. Give {column.path}:COLUMN, or {column.path}:-COLUMN to drop "
        f"high scores. Its columns are {', '.join(table[0][n] for n in others)}."
    )


def _number_parser(cells: Sequence[str], delimiter: str) -> Callable[[str], float]:
    """The whole column tells what `1,234` is. Where it does not, such a cell is refused."""
    by_point, by_comma = (sum(bool(_NUMBER[m].fullmatch(_plain(c))) for c in cells) for m in ".,")
    is_clear = by_point != by_comma
    has_commas = any("," in cell for cell in cells)
    mark = "," if by_comma > by_point or (not is_clear and has_commas and delimiter == ";") else "."

    def parse(cell: str) -> float:
        if not _NUMBER[mark].fullmatch(text := _plain(cell)):
            raise ValueError
        if mark == "." and "," in text and not is_clear:
            raise ValueError
        value = number(re.sub(_THOUSANDS[mark], "", text).replace(",", "."))
        return value / 100 if cell.endswith("%") else value

    return parse


def _plain(cell: str) -> str:
    return _FLAGS.get(cell.casefold()) or cell.removesuffix("%").rstrip().replace("−", "-")


def _by_frame(rows: Sequence[Row], dataset: Dataset, faults: list[str]) -> dict[str, list[str]]:
    """A row that gives a frame's very name outranks one that only fits it."""
    names = {frame.name for frames in dataset.splits.values() for frame in frames}
    finder, exact, fitting = ImageFinder(dataset.root, sorted(names)), [], []
    for name, cell in rows:
        if (plain := name.removeprefix("./")) in names:
            exact.append((plain, cell))
        elif len(found := finder.find(name, split="train")) == 1:
            fitting.append((found[0], cell))
        elif found:
            faults.append(f"{name} may mean {found[0]} or {found[1]}")
    by_frame = grouped(fitting, lambda row: row[0]) | grouped(exact, lambda row: row[0])
    return {name: [cell for _, cell in same] for name, same in by_frame.items()}
