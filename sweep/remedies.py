"""The arms that keep every frame, and do something else about blur.

A new one is a function here and its flag in `Sweep`. All else reads what the function says.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from blur.measures import MOTION
from detector.data.restored import read_restored
from sweep.options import Sweep
from sweep.plan.arms import Arm
from sweep.scores import score_frames
from sweep.scores.trails import longest_trail

Change = Callable[[Arm, Sweep], Arm | None]
"""To the arm that trains on the whole set. None unless the sweep asks for it."""


class Remedy(NamedTuple):
    """Its texts may hold `{shake}`, and the `{root}` of its frames."""

    change: Change
    action: str
    """For `advice.action`."""
    name: str
    """As in "... gains at most one point"."""
    order: str
    trained: str
    """As in "The model was trained ..."."""
    note: str


REMEDIES: dict[str, Remedy] = {}
"""By the kind of their arm."""


def remedy(kind: str, **words: str) -> Callable[[Change], Change]:
    return lambda change: REMEDIES.setdefault(kind, Remedy(change, **words)).change


@remedy(
    "augmented",
    action="augment",
    name="random blur",
    order="Keep all of your frames, and blur half of them at random while training, with trails "
    "of up to {shake:.1%} of a frame's shorter side",
    trained="with random blur",
    note="The augmented arm keeps every frame, and blurs half of them at random. Its trails of up "
    "to {shake:.1%} of the shorter side match the blurriest twentieth of the frames.",
)
def _augmented(whole: Arm, sweep: Sweep) -> Arm | None:
    if not sweep.augment:
        return None
    (motion,) = score_frames(whole.dataset, [MOTION], sweep.dataset.score_size)
    return replace(whole, shake=longest_trail(whole.dataset, motion))


@remedy(
    "restored",
    action="restore",
    name="restoring",
    order="Restore all of your frames with the tool that you tried, and every new frame too",
    trained="on the restored frames",
    note="The restored arm is trained, validated and tested on {root}.",
)
def _restored(whole: Arm, sweep: Sweep) -> Arm | None:
    """In the originals' order, so that a seed deals it the baseline's batches."""
    if not sweep.restored:
        return None
    dataset = read_restored(whole.dataset, Path(sweep.restored).expanduser())
    by_id = {frame.id: frame for frame in dataset.splits["train"]}
    return replace(whole, dataset=dataset, frames=tuple(by_id[frame.id] for frame in whole.frames))


def remedy_arms(whole: Arm, sweep: Sweep) -> Iterator[Arm]:
    changed = (
        r.change(replace(whole, kind=k, role="candidate"), sweep) for k, r in REMEDIES.items()
    )
    return filter(None, changed)
