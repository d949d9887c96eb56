"""The paper's rule."""

from collections.abc import Iterable

from sweep.trials.results import Cell


def choose_winner(cells: Iterable[Cell]) -> Cell:
    """The highest mean validation AP. A tie goes to the lower BT, and controls do not compete."""
    finished = (cell for cell in cells if cell.aps and cell.first.role != "control")
    return max(finished, key=lambda cell: (cell.mean, -cell.first.bt))
