"""A result's arms as tables and charts set them side by side."""

from typing import NamedTuple

from msgspec import structs

from blur.measures import LAPLACIAN
from blur.support.values import grouped
from sweep.choice.winner import winning_conditions
from sweep.outputs.result import Result
from sweep.trials.results import Condition, TrialResult


class Comparison(NamedTuple):
    """One measure's thresholds, or else the remedies, with the baseline, in the winning recipe."""

    measure: str | None
    conditions: list[Condition]
    controls: list[Condition]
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
    conditions = winning_conditions(result.trials)
    baseline = [condition for condition in conditions if condition.first.role == "baseline"][:1]

    def with_all_seeds(condition: Condition) -> Condition:
        """The first baseline's fresh seeds stand for every other's."""
        if condition.first.role != "baseline":
            return condition
        labels = {"bt": condition.first.bt, "measure": condition.first.measure}
        return Condition([structs.replace(trial, **labels) for trial in baseline[0].trials])

    found = []
    by_measure = grouped(
        conditions, lambda c: None if c.first.identity.is_remedy else c.first.measure
    )
    for measure, same in by_measure.items():
        arms = [
            with_all_seeds(condition) for condition in same if condition.first.role != "control"
        ]
        controls = [condition for condition in same if condition.first.role == "control"]
        found.append(Comparison(measure, arms if measure else baseline + arms, controls))
    if len(found) == 1:
        return found
    return [each._replace(letter=chr(ord("a") + n % 26)) for n, each in enumerate(found)]
