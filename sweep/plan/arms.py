"""The things that a sweep does with the training set, and the role of each."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Literal

from blur.support.errors import InputError
from blur.support.files import fingerprint
from detector.data.dataset import Dataset, Frame, Frames
from sweep.options import SHARES
from sweep.plan.grid import Grid, parse_grid
from sweep.scores import Scores

Role = Literal["baseline", "candidate", "control"]


@dataclass(frozen=True, kw_only=True)
class Arm:
    kind: str
    """`filtered`, `control`, or that of a remedy."""
    role: Role
    measure: str
    bt: float
    """A control is that of the candidate with the same measure and threshold."""
    dataset: Dataset
    """Whose frames it is trained, validated and tested on."""
    frames: Frames
    """The training frames that it keeps. A control draws as many."""
    shake: float = 0.0
    shuffled: Callable[[int], Frames] | None = None
    """A control's: the whole training set, in the order in which a seed draws it."""

    def training_set(self, seed: int, held_out: Collection[int] = ()) -> Frames:
        """Without the frames whose ids are `held_out`."""
        kept = tuple(f for f in self.frames if f.id not in held_out) if held_out else self.frames
        if self.shuffled is None:
            return kept
        available = (frame for frame in self.shuffled(seed) if frame.id not in held_out)
        return _by_content(islice(available, len(kept)))


def make_arms(
    dataset: Dataset, scored: Sequence[Scores], grid: Grid, *, control: bool
) -> list[Arm]:
    whole = whole_arm(dataset, scored[0].measure)
    full = whole.frames
    arms = [
        _filtered(whole, scores, bt) for scores in scored for bt in _thresholds(full, scores, grid)
    ]
    return list(_with_controls(arms, full)) if control else arms


def whole_arm(dataset: Dataset, measure: str) -> Arm:
    full = _by_content(dataset.splits["train"])
    return Arm(
        kind="filtered", role="baseline", measure=measure, bt=0, dataset=dataset, frames=full
    )


def _by_content(frames: Iterable[Frame]) -> Frames:
    """So that neither file names nor the format can change a training."""
    return tuple(sorted(frames, key=lambda frame: (frame.digest, frame.objects)))


def _filtered(whole: Arm, scores: Scores, bt: float) -> Arm:
    kept = tuple(frame for frame in whole.frames if scores.keeps(frame, bt))
    role: Role = "baseline" if kept == whole.frames else "candidate"
    return replace(whole, role=role, measure=scores.measure, bt=bt, frames=kept)


def _with_controls(arms: Sequence[Arm], full: Frames) -> Iterator[Arm]:
    """A control is a random subset of its arm's size. Like theirs, one seed's subsets nest."""

    @cache
    def shuffled(seed: int) -> Frames:
        return tuple(sorted(full, key=lambda frame: fingerprint([seed, frame.digest])))

    for arm in arms:
        yield from (arm, replace(arm, kind="control", role="control", shuffled=shuffled))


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
