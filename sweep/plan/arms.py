"""The things that a sweep does with the training set, and the role of each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from blur.support.errors import InputError
from blur.support.files import fingerprint
from detector.data.dataset import Dataset, Frames
from sweep.options import SHARES
from sweep.plan.grid import Grid, parse_grid
from sweep.scores import Scores

Kind = Literal["filtered", "control"]
Role = Literal["baseline", "candidate", "control"]


@dataclass(frozen=True, kw_only=True)
class Arm:
    kind: Kind
    role: Role
    measure: str
    bt: float
    """A control is that of the candidate with the same measure and threshold."""
    training_set: Callable[[int], Frames]
    """For a seed."""


def make_arms(
    dataset: Dataset, scored: Sequence[Scores], grid: Grid, *, control: bool
) -> list[Arm]:
    # Ordered by content, so that neither file names nor the format can change a training.
    full = tuple(sorted(dataset.splits["train"], key=lambda frame: (frame.digest, frame.objects)))
    arms = [
        _filtered(full, scores, bt) for scores in scored for bt in _thresholds(full, scores, grid)
    ]
    return list(_with_controls(arms, full)) if control else arms


def _filtered(full: Frames, scores: Scores, bt: float) -> Arm:
    kept = tuple(frame for frame in full if scores.by_name[frame.name] >= bt)
    role: Role = "baseline" if kept == full else "candidate"
    return Arm(
        kind="filtered", role=role, measure=scores.measure, bt=bt, training_set=lambda _: kept
    )


def _with_controls(arms: Sequence[Arm], full: Frames) -> Iterator[Arm]:
    """A control is a random subset of its arm's size. Like theirs, one seed's subsets nest."""

    @cache
    def shuffled(seed: int) -> list[int]:
        return sorted(range(len(full)), key=lambda n: fingerprint([seed, full[n].digest]))

    def control_of(arm: Arm) -> Arm:
        def drawn(seed: int) -> Frames:
            return tuple(full[n] for n in sorted(shuffled(seed)[: len(arm.training_set(seed))]))

        return replace(arm, kind="control", role="control", training_set=drawn)

    for arm in arms:
        yield from (arm, control_of(arm))


def _thresholds(full: Frames, scores: Scores, grid: Grid) -> list[float]:
    """The grid's thresholds on this data. One that leaves nothing to learn from is refused."""
    values = list(scores.by_name.values())
    thresholds = grid.thresholds(values)
    sharpest_with_box = max(scores.by_name[frame.name] for frame in full if frame.objects)
    for bt in thresholds:
        if bt > sharpest_with_box:
            fitting = [t for t in parse_grid(SHARES).thresholds(values) if t <= sharpest_with_box]
            raise InputError(
                f"BT={bt} keeps no training image{'' if bt > max(values) else ' with a box'}: the "
                f"scores run from {min(values):.4g} to {max(values):.4g}. Try --grid "
                f"{','.join(map(str, fitting))}, or shares to drop, as in --grid {SHARES}."
            )
    return thresholds
