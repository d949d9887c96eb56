"""A user's own scores, from an `image,score` file as a program or a spreadsheet saves it."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from blur.support.errors import InputError, listed
from blur.support.values import grouped
from detector.data.dataset import Dataset
from detector.data.readers.documents import load_text, number
from detector.data.readers.finder import ImageFinder

Row = tuple[str, str]
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


def read_scores(path: Path, dataset: Dataset) -> dict[str, float]:
    """One for each training frame. Rows about other files are passed over."""
    faults: list[str] = []
    cells, scores = _by_frame(_read_rows(path), dataset, faults), {}
    for frame in dataset.splits["train"]:
        match cells.get(frame.name, []):
            case []:
                faults.append(f"{frame.name} has no row")
            case [cell]:
                try:
                    scores[frame.name] = number(cell)
                except ValueError as error:
                    faults.append(f"{frame.name}: {error}")
            case several:
                faults.append(f"{frame.name} has {len(several)} rows")
    if faults:
        raise InputError(f"{path} must give each training frame one score.{listed(faults)}")
    return scores


def _read_rows(path: Path) -> list[Row]:
    lines = load_text(path).splitlines()
    lines = [line for line in lines if line and not line.startswith("sep=")] or [""]
    delimiter = next((mark for mark in "\t;" if mark in lines[0]), ",")
    try:
        table = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from error
    table = [[cell.strip() for cell in row] for row in table if any(row)] or [[]]
    header, image, score = [cell.casefold() for cell in table[0]], 0, 1
    if {"image", "score"} <= set(header):
        image, score = header.index("image"), header.index("score")
    elif any(header[2:]) or len(header) < 2:
        raise InputError(
            f"{path} needs two columns, or a first line that names `image` and `score`."
        )
    # What spills past the header is kept, or an unquoted 1,5 would pass for 1.
    rows = [
        (row[image], delimiter.join([*row[score : score + 1], *filter(None, row[len(header) :])]))
        for row in table
        if len(row) > image
    ]
    if _has_decimal_commas([cell for _, cell in rows], delimiter):
        return [(name, cell.replace(",", ".")) for name, cell in rows]
    return rows


def _has_decimal_commas(cells: Sequence[str], delimiter: str) -> bool:
    """Unless that is clear, a cell with a comma is refused as no number."""
    if any(re.search(r"[0-9]\.[0-9]", cell) for cell in cells):
        return False
    return delimiter == ";" or any("," in c and not _MAYBE_THOUSANDS.fullmatch(c) for c in cells)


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
