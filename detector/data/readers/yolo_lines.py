"""What the numbers on a YOLO label's line mean. Only all of a dataset's lines together can say."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

from detector.data.dataset import Box
from detector.data.readers.documents import number

# Boxes may overhang the frame, but a share this large is a count of pixels.
_LARGEST_SHARE = 2.0
_SLACK = 0.01
# Some keypoints stray from their box, and some turned boxes are cut by the frame's edge.
_MOST = 0.7
Row = tuple[float, ...]
"""The class, and the numbers after it."""
Task = Literal["pose", "outlines", "track"]


def parse_row(line: str) -> Row:
    try:
        # Beside decimal points a comma parts the numbers. With none, it is a decimal comma.
        row = tuple(map(number, line.replace(",", " " if "." in line else ".").split()))
    except ValueError as error:
        raise ValueError(f"{error}, where YOLO has `class x y width height`") from None
    if len(row) < 5:
        raise ValueError(f"`{line:.60}` is neither a box nor a polygon")
    if row[0] < 0 or not row[0].is_integer():
        raise ValueError(f"class {row[0]:g} is not among the class names")
    return row


def lengths_of_boxes(rows: Mapping[int, Sequence[Row]], task: Task | None) -> set[int]:
    """Of the lengths that `rows` come in, those where a box is followed by other things.

    Raises a ValueError where they cannot be read without a guess.
    """
    if task == "pose":
        return set(rows)
    if angle := next((r[5] for r in rows.get(6, ()) if r[5] < 0 or (r[5] > 1 and r[5] % 1)), 0):
        raise ValueError(
            f"its sixth column holds {angle:g}, which is no confidence and may be an angle. "
            "Export turned boxes as four corners, as YOLO's OBB format has them."
        )
    longer = [length for length in rows if length > 6]
    if task == "outlines" or len(longer) != 1:  # polygons come in many lengths
        return {5, 6}
    long_rows = rows[length := longer[0]]
    is_tracked = length == 7 and any(
        all(row[n] >= 1 and row[n].is_integer() for row in long_rows) for n in (5, 6)
    )
    if is_tracked or (
        (length - 5) % 3 == 0 and all({*row[7::3]} <= {0, 1, 2} for row in long_rows)
    ):
        return {5, 6, length}
    if fmean(map(_is_parallelogram, long_rows)) < _MOST and any(
        (length - 5) % step == 0
        and fmean(_holds_its_points(row, step) for row in long_rows) >= _MOST
        for step in (2, 3)
    ):
        raise ValueError(
            f"its lines of {length} columns may be polygons, or boxes with keypoints. In a YAML "
            "file, say which with `task: segment` or with `kpt_shape`."
        )
    return {5, 6}


def box_of(row: Row, name: str, *, begins_with_box: bool) -> Box:
    values, line = row[1:5] if begins_with_box else row[1:], " ".join(f"{v:g}" for v in row[:9])
    if len(values) % 2:
        raise ValueError(f"`{line}` is neither a box nor a polygon, and there is no `kpt_shape`")
    if max(map(abs, values)) > _LARGEST_SHARE:
        raise ValueError(f"`{line}` is in pixels, where YOLO takes shares from 0 to 1")
    if begins_with_box:
        x, y, width, height = values
        return Box(name, x - width / 2, y - height / 2, width, height)
    xs, ys = values[0::2], values[1::2]
    return Box(name, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def _is_parallelogram(row: Row) -> bool:
    return len(row) == 9 and all(
        abs(row[n] - row[n + 2] + row[n + 4] - row[n + 6]) < _SLACK for n in (1, 2)
    )


def _holds_its_points(row: Row, step: int) -> bool:
    """Whether the first four numbers are a box in the frame, with the rest inside it or unset."""
    return all(
        size / 2 - _SLACK <= centre <= 1 - size / 2 + _SLACK
        and all(not value or abs(value - centre) <= size / 2 + _SLACK for value in row[first::step])
        for centre, size, first in ((row[1], row[3], 5), (row[2], row[4], 6))
    )
