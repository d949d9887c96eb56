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

Kind = Literal["filtered", "control", "augmented", "restored"]
Role = Literal["baseline", "candidate", "control"]


@dataclass(frozen=True, kw_only=True)
class Arm:
    kind: Kind
    role: Role
    measure: str
    bt: float
    """A control is that of the candidate with the same measure and threshold."""
    dataset: Dataset
    """Whose frames it is trained, validated and tested on."""
    training_set: Callable[[int], Frames]
    """For a seed."""
    shake: float = 0.0


def make_arms(
    dataset: Dataset, scored: Sequence[Scores], grid: Grid, *, control: bool
) -> list[Arm]:
    whole = whole_arm(dataset, scored[0].measure)
    full = whole.training_set(0)
    arms = [
        _filtered(whole, scores, bt) for scores in scored for bt in _thresholds(full, scores, grid)
    ]
    return list(_with_controls(arms, full)) if control else arms


def whole_arm(dataset: Dataset, measure: str) -> Arm:
    # Ordered by content, so that neither file names nor the format can change a training.
    full = tuple(sorted(dataset.splits["train"], key=lambda frame: (frame.digest, frame.objects)))
    return Arm(
        kind="filtered",
        role="baseline",
        measure=measure,
        bt=0,
        dataset=dataset,
        training_set=lambda _: full,
    )


def _filtered(whole: Arm, scores: Scores, bt: float) -> Arm:
    kept = tuple(frame for frame in whole.training_set(0) if scores.keeps(frame, bt))
    role: Role = "baseline" if kept == whole.training_set(0) else "candidate"
    return replace(whole, role=role, measure=scores.measure, bt=bt, training_set=lambda _: kept)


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
    values = scores.of(full)
    thresholds = grid.thresholds(values)
    sharpest_with_box = max(scores.by_name[frame.name] for frame in full if frame.objects)
    for bt in thresholds:
        if bt > sharpest_with_box:
            fitting = [t for t in parse_grid(SHARES).thresholds(values) if t <= sharpest_with_box]
            raise InputError(
                f"BT={bt} keeps no training image{'' if bt > max(values) else ' with a box'}: the "
                f"{scores.measure} scores run from {min(values):.4g} to {max(values):.4g}. "
                f"Try --grid {','.join(map(str, fitting))}, or shares, as in --grid {SHARES}."
            )
    return thresholds
