"""The arms that keep every frame, and do something else about blur."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from blur.measures import MOTION
from detector.data.restored import read_restored
from sweep.options import Sweep
from sweep.plan.arms import Arm
from sweep.scores import score_frames
from sweep.scores.trails import longest_trail


def _augmented(whole: Arm, sweep: Sweep) -> Arm | None:
    if not sweep.augment:
        return None
    (motion,) = score_frames(whole.dataset, [MOTION], sweep.dataset.score_size)
    return replace(whole, kind="augmented", shake=longest_trail(whole.dataset, motion))


def _restored(whole: Arm, sweep: Sweep) -> Arm | None:
    """In the originals' order, so that a seed deals it the baseline's batches."""
    if not sweep.restored:
        return None
    dataset = read_restored(whole.dataset, Path(sweep.restored).expanduser())
    by_id = {frame.id: frame for frame in dataset.splits["train"]}
    frames = tuple(by_id[frame.id] for frame in whole.frames)
    return replace(whole, kind="restored", dataset=dataset, frames=frames)


_REMEDIES: tuple[Callable[[Arm, Sweep], Arm | None], ...] = (_augmented, _restored)


def remedy_arms(whole: Arm, sweep: Sweep) -> Iterator[Arm]:
    """Each is a change to the arm that trains on the `whole` set."""
    candidate = replace(whole, role="candidate")
    return filter(None, (remedy(candidate, sweep) for remedy in _REMEDIES))
