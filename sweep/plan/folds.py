"""Cross-validation: the parts of the training split that fresh seeds hold out in turn."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from blur.support.files import fingerprint
from blur.support.values import grouped
from detector.data.dataset import Dataset, Frame, Frames, count_boxes
from sweep.plan.arms import Arm

FOLDS = 3


@dataclass(frozen=True)
class Fold:
    number: int
    units: frozenset[str]
    ids: frozenset[int]
    """Of its training frames. A restored frame has its original's."""

    def scored_in(self, dataset: Dataset) -> "ScoredFrames":
        in_fold = (frame for frame in dataset.splits["train"] if frame.id in self.ids)
        frames = (*dataset.splits["val"], *in_fold)
        return ScoredFrames(tuple(frame._replace(id=n) for n, frame in enumerate(frames)))


@dataclass(frozen=True)
class ScoredFrames:
    """The validation split and then a fold, numbered from 0."""

    frames: Frames

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([(frame.digest, frame.boxes) for frame in self.frames])


def make_folds(train: Frames, arms: Sequence[Arm], trained_on: Iterable[Frame]) -> list[Fold]:
    """Of whole units, and the same for every arm. None if one would have, or leave, too little."""
    seen = {frame.unit_name for frame in trained_on}
    units = grouped((f for f in train if f.unit_name not in seen), lambda frame: frame.unit_name)
    dealt, boxes = _deal(units.values()), count_boxes(train).total()
    folds = [
        Fold(number, frozenset(f.unit_name for f in frames), frozenset(f.id for f in frames))
        for number, frames in enumerate(dealt)
    ]
    are_even = all(0 < count_boxes(frames).total() <= boxes / 2 for frames in dealt)
    leave_boxes = all(
        any(frame.objects and frame.id not in fold.ids for frame in arm.frames)
        for arm in arms
        for fold in folds
    )
    return folds if are_even and leave_boxes else []


def _deal(units: Iterable[list[Frame]]) -> list[list[Frame]]:
    """Largest first, each unit joins the fold that has least of its classes, or of empty frames."""
    counted = [(count_boxes(unit) or Counter({"": len(unit)}), unit) for unit in units]
    totals = Counter[str]()
    for counts, _ in counted:
        totals.update(counts)
    shares = [({name: n / totals[name] for name, n in c.items()}, unit) for c, unit in counted]
    # Ties go by content, so that neither file names nor the format can change a training.
    shares.sort(key=lambda pair: (-sum(pair[0].values()), min(f.digest for f in pair[1])))
    folds: list[list[Frame]] = [[] for _ in range(FOLDS)]
    held = [dict.fromkeys(totals, 0.0) for _ in folds]
    for share, unit in shares:
        loads = [sum(in_fold[name] * part for name, part in share.items()) for in_fold in held]
        lightest = min(range(FOLDS), key=lambda n: (loads[n], len(folds[n])))
        folds[lightest] += unit
        for name, part in share.items():
            held[lightest][name] += part
    return folds
