"""Food or no food: the confidence at which a frame counts as holding any of the classes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from detector.data.dataset import Frame
from detector.metrics.matches import Matches

Level = Literal["frame", "box"]
_WITH_NO_EVIDENCE = 0.5


class Figures(TypedDict):
    precision: float
    recall: float
    f1: float


class _Calls(NamedTuple):
    """Each yes that a low enough threshold would give."""

    scores: NDArray[np.float64]
    right: NDArray[np.bool_]
    wanted: int


def measurable_level(frames: Sequence[Frame]) -> Level:
    """With no empty frame, always saying yes is perfect, so boxes are judged instead."""
    return "box" if all(frame.boxes for frame in frames) else "frame"


def choose_confidence(frames: Sequence[Frame], matches: Matches, level: Level) -> float:
    """The threshold with the best F1, halfway into its gap between scores."""
    scores, right, wanted = _calls(frames, matches, level)
    if not right.any():
        return _WITH_NO_EVIDENCE
    below = np.append(scores[1:], 0.0)
    f1 = 2 * right.cumsum() / (np.arange(1, len(scores) + 1) + wanted)
    best = np.argmax(np.where(below < scores, f1, -1))  # no threshold can part equal scores
    return float(scores[best] + below[best]) / 2


def figures_at(
    frames: Sequence[Frame], matches: Matches, level: Level, confidence: float
) -> Figures:
    scores, right, wanted = _calls(frames, matches, level)
    said = scores >= confidence
    hits, calls = int(right[said].sum()), int(said.sum())
    return Figures(
        precision=hits / max(calls, 1), recall=hits / wanted, f1=2 * hits / (calls + wanted)
    )


def _calls(frames: Sequence[Frame], matches: Matches, level: Level) -> _Calls:
    if level == "box":
        judged = ~matches.ignored[0]
        return _Calls(matches.scores[judged], matches.hits[0, judged], len(matches.box_frames))
    holds = np.array([bool(frame.boxes) for frame in frames])
    strongest = np.sort(np.unique(matches.frames, return_index=True)[1])
    return _Calls(matches.scores[strongest], holds[matches.frames[strongest]], int(holds.sum()))
