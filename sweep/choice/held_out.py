"""The frames that a verdict may rest on, and each model's AP on resamples of their units."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from operator import contains
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blur.support.values import grouped
from detector.data.dataset import Frame, Frames, count_boxes
from detector.data.stretches import effective_count
from detector.metrics.matches import Matches, Weights
from sweep.choice.statistics import Draws
from sweep.plan import Plan
from sweep.trials.results import TrialResult

RESAMPLES = 500
LEAST_UNITS, LEAST_BOXES = 5, 15
MatchesOf = Callable[[TrialResult], Matches]
"""On the validation split, which is followed by the trial's fold if it has one."""


class Part(NamedTuple):
    """Some of the frames that a model was scored on, and their places among those."""

    frames: Frames
    places: Sequence[int]

    @classmethod
    def of(cls, scored: Frames, counts: Callable[[str], bool]) -> "Part":
        places = [n for n, frame in enumerate(scored) if counts(frame.unit_name)]
        return cls(tuple(scored[n] for n in places), places)


class HeldOut:
    """A validation frame whose unit runs on into the training split counts only with its fold."""

    def __init__(self, plan: Plan) -> None:
        dataset = plan.dataset
        trained = {frame.unit_name for frame in dataset.splits["train"]}
        self.val = Part.of(dataset.splits["val"], lambda unit: unit not in trained)
        self.folds = [
            Part.of(fold.scored_in(dataset).frames, partial(contains, fold.units))
            for fold in plan.folds[: len(plan.fresh_seeds)]
        ]
        self.frames = tuple(frame for part in (self.val, *self.folds) for frame in part.frames)

    def aps(self, matches: Matches, part: Part) -> Draws:
        return matches.of_frames(part.places).ap(self._weights(part))

    def boxes(self, part: Part) -> Draws:
        return self._weights(part) @ np.array([len(frame.objects) for frame in part.frames], float)

    def _weights(self, part: Part) -> Weights:
        columns = [self._columns[frame.unit_name] for frame in part.frames]
        return self._draws[:, columns].astype(np.int32)

    @cached_property
    def _columns(self) -> dict[str, int]:
        units = dict.fromkeys(frame.unit_name for frame in self.frames)
        return {unit: column for column, unit in enumerate(units)}

    @cached_property
    def _draws(self) -> NDArray[np.int8]:
        """A Poisson bootstrap. A unit's draws are its own, so more folds change no other's."""
        draws = np.random.default_rng(0).poisson(size=(len(self._columns), 1 + RESAMPLES))
        draws[:, 0] = 1
        return draws.astype(np.int8).T


def effective_units(frames: Iterable[Frame]) -> float:
    """By their shares of AP, so that empty ones do not count."""
    return effective_count(_shares_of_ap(frames).values())


def has_enough_units(frames: Frames) -> bool:
    units = grouped(frames, lambda frame: frame.unit_name).values()
    return round(effective_count(count_boxes(unit).total() for unit in units)) >= LEAST_UNITS


def has_enough_boxes(frames: Frames) -> bool:
    return count_boxes(frames).total() >= LEAST_BOXES


def _shares_of_ap(frames: Iterable[Frame]) -> dict[str, float]:
    """Each class counts equally in AP, so a unit with a rare one has a large share."""
    boxes = Counter((frame.unit_name, box.name) for frame in frames for box in frame.objects)
    by_class, shares = Counter[str](), dict[str, float]()
    for (_, name), count in boxes.items():
        by_class[name] += count
    for (unit, name), count in boxes.items():
        shares[unit] = shares.get(unit, 0) + count / by_class[name] / len(by_class)
    return shares
