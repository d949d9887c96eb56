"""Choosing the winner, as the paper does, and judging whether filtering helped. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NotRequired, TypedDict

import numpy as np

from detector.data.dataset import Frames
from detector.metrics.matches import Matches
from sweep.plan import Arm, Plan, Trial
from sweep.statistics import (
    Estimate,
    Values,
    estimate,
    resampling_weights,
    seed_variance,
    validation_variance,
)

Finding = Literal["helps", "hurts", "no_clear_effect", "untested"]
Lack = Literal["seeds", "unfiltered", "filtering", "finished", "validation"]


class Gain(TypedDict):
    gain: float
    interval: list[float] | None


class Verdict(TypedDict):
    finding: Finding
    gain: float | None
    interval: list[float] | None
    bt: float | None
    """The best filtering threshold, which the gain is of."""
    lacks: NotRequired[Lack]
    """Why it is untested."""
    over_control: NotRequired[Gain]
    resampled: NotRequired[Literal["frames", "groups"]]
    by_threshold: NotRequired[list[list[float]]]
    """Each filtering threshold with its gain, low and high."""
    sentence: NotRequired[str]


@dataclass(frozen=True)
class Cell:
    """One threshold, arm and recipe, with all of its seeds finished."""

    trials: Sequence[Trial]
    aps: Sequence[float]

    @property
    def first(self) -> Trial:
        return self.trials[0]

    @property
    def mean(self) -> float:
        return fmean(self.aps)

    @property
    def size(self) -> int:
        return len(self.first.training.frames)


def finished_cells(plan: Plan, ap_by_key: Mapping[str, float]) -> list[Cell]:
    grouped: dict[tuple[float, Arm, str], list[Trial]] = {}
    for trial in plan.trials:
        grouped.setdefault((trial.bt, trial.arm, repr(trial.varied)), []).append(trial)
    return [
        Cell(trials, [ap_by_key[trial.training.key] for trial in trials])
        for trials in grouped.values()
        if all(trial.training.key in ap_by_key for trial in trials)
    ]


def choose(cells: Sequence[Cell]) -> Cell:
    """The filtered cell with the highest mean validation AP. A tie goes to the lower BT."""
    return max((c for c in cells if c.first.arm == "filtered"), key=lambda c: (c.mean, -c.first.bt))


def judge(plan: Plan, cells: Sequence[Cell], matches_of: Callable[[str], Matches]) -> Verdict:
    """Compare the best filtering threshold with the unfiltered set, within the winning recipe."""
    recipe, full_size = choose(cells).first.varied, len(plan.dataset.splits["train"])
    distinct: dict[tuple[str, ...], Cell] = {}
    for cell in cells:
        if cell.first.varied == recipe:
            distinct.setdefault(tuple(trial.training.key for trial in cell.trials), cell)
    filtered = [cell for cell in distinct.values() if cell.first.arm == "filtered"]
    baseline = next((cell for cell in filtered if cell.size == full_size), None)
    rivals = [cell for cell in filtered if cell.size < full_size]
    # Thresholds that were stopped early had their chance to look best, so they count.
    entered = len({len(trial.training.frames) for trial in plan.trials} - {full_size})
    if baseline is None or not rivals:
        return untested(
            "unfiltered" if baseline is None else "finished" if entered else "filtering"
        )

    best = choose(rivals)
    control = next(
        (c for c in distinct.values() if c.first.arm == "control" and c.size == best.size), None
    )
    verdict = untested("seeds" if len(best.aps) == 1 else "validation")
    verdict["bt"], verdict["gain"] = best.first.bt, best.mean - baseline.mean
    if control:
        verdict["over_control"] = Gain(gain=best.mean - control.mean, interval=None)
    frames = plan.dataset.splits["val"]
    if len(best.aps) == 1 or len(frames) == 1:
        return verdict

    recipes = len({repr(trial.varied) for trial in plan.trials})
    comparer = _Comparer(frames, list(distinct.values()), matches_of, entered, recipes)
    gain, low, high = comparer.compare(best, baseline)
    verdict = Verdict(
        finding=finding_of(low, high),
        gain=gain,
        interval=[low, high],
        bt=best.first.bt,
        resampled="groups" if comparer.has_groups else "frames",
        by_threshold=[[cell.first.bt, *comparer.compare(cell, baseline)] for cell in rivals],
    )
    if control:
        gain, low, high = comparer.compare(best, control)
        verdict["over_control"] = Gain(gain=gain, interval=[low, high])
    return verdict


def finding_of(low: float, high: float) -> Finding:
    return "helps" if low > 0 else "hurts" if high < 0 else "no_clear_effect"


def untested(lacks: Lack) -> Verdict:
    return Verdict(finding="untested", gain=None, interval=None, bt=None, lacks=lacks)


class _Comparer:
    def __init__(
        self,
        frames: Frames,
        cells: Sequence[Cell],
        matches_of: Callable[[str], Matches],
        best_of: int,
        recipes: int,
    ) -> None:
        self.has_groups = len({frame.group for frame in frames}) > 1
        units = [frame.group if self.has_groups else frame.id for frame in frames]
        self._units, self._weights = len(set(units)), resampling_weights(units)
        self._between_seeds = seed_variance([cell.aps for cell in cells])
        self._matches_of, self._best_of, self._recipes = matches_of, best_of, recipes
        self._resampled: dict[str, Values] = {}

    def compare(self, cell: Cell, other: Cell) -> Estimate:
        gains = self._resampled_mean(cell) - self._resampled_mean(other)
        return estimate(
            cell.mean - other.mean,
            seeds=len(cell.aps),
            between_seeds=self._between_seeds,
            validation=validation_variance(gains, self._units),
            best_of=self._best_of,
            recipes=self._recipes,
        )

    def _resampled_mean(self, cell: Cell) -> Values:
        keys = [trial.training.key for trial in cell.trials]
        for key in keys:
            if key not in self._resampled:
                self._resampled[key] = self._matches_of(key).ap(self._weights)
        return np.mean([self._resampled[key] for key in keys], axis=0)
