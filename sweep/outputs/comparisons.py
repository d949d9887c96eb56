"""A result's arms as tables and charts set them side by side."""

from typing import NamedTuple

from msgspec import structs

from blur.measures import LAPLACIAN
from blur.support.values import grouped
from sweep.choice.winner import winning_cells
from sweep.outputs.result import Result
from sweep.trials.results import Cell, TrialResult


class Comparison(NamedTuple):
    """One measure's thresholds, or else the remedies, with the baseline, in the winning recipe."""

    measure: str | None
    cells: list[Cell]
    controls: list[Cell]
    letter: str = ""
    """It follows the numbers of its tables, if there are several."""

    @property
    def title_end(self) -> str:
        if self.measure is None:
            return ", with each remedy"
        return (
            ""
            if self.measure == LAPLACIAN and not self.letter
            else f", by the {self.measure} score"
        )

    def heading(self, trial: TrialResult) -> str:
        if self.measure:
            return f"BT={trial.bt}"
        return trial.arm if trial.identity.is_remedy else "unchanged"


def comparisons(result: Result) -> list[Comparison]:
    cells = winning_cells(result.trials)
    baseline = [cell for cell in cells if cell.first.role == "baseline"][:1]

    def with_all_seeds(cell: Cell) -> Cell:
        """The first baseline's fresh seeds stand for every other's."""
        if cell.first.role != "baseline":
            return cell
        own = {"bt": cell.first.bt, "measure": cell.first.measure}
        return Cell([structs.replace(trial, **own) for trial in baseline[0].trials])

    found = []
    by_measure = grouped(cells, lambda c: None if c.first.identity.is_remedy else c.first.measure)
    for measure, same in by_measure.items():
        arms = [with_all_seeds(cell) for cell in same if cell.first.role != "control"]
        controls = [cell for cell in same if cell.first.role == "control"]
        found.append(Comparison(measure, arms if measure else baseline + arms, controls))
    if len(found) == 1:
        return found
    return [each._replace(letter=chr(ord("a") + n % 26)) for n, each in enumerate(found)]
