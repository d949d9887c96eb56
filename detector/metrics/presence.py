"""Food or no food: the confidence at which a frame counts as holding any of the classes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from detector.data.dataset import Frame
from detector.metrics.matches import Matches

Level = Literal["frame", "box"]
_WITH_NO_EVIDENCE = 0.5
# With no false alarm in so many, the rate of false alarms is still only known to be under 10%.
_ENOUGH_EMPTY_FRAMES = 30


class Figures(TypedDict):
    precision: float
    recall: float
    f1: float


class _Calls(NamedTuple):
    """Each yes that a low enough threshold would give."""

    scores: NDArray[np.float64]
    right: NDArray[np.bool_]
    wanted: int


def count_empty(frames: Sequence[Frame]) -> int:
    return sum(not frame.boxes for frame in frames)


def level_for(empty_frames: int) -> Level:
    """With few empty frames, nearly always saying yes looks perfect, so boxes are judged."""
    return "frame" if empty_frames >= _ENOUGH_EMPTY_FRAMES else "box"


def choose_confidence(frames: Sequence[Frame], matches: Matches, level: Level) -> float:
    """The threshold with the best F1, halfway into its gap between scores.

    A day is mostly empty, so the empty frames together weigh at least as much as the others.
    """
    scores, right, wanted = _calls(frames, matches, level)
    if not right.any():
        return _WITH_NO_EVIDENCE
    weight = max(1, wanted / count_empty(frames)) if level == "frame" else 1
    below = np.append(scores[1:], 0.0)
    f1 = 2 * right.cumsum() / (np.where(right, 1, weight).cumsum() + wanted)
    best = np.argmax(np.where(below < scores, f1, -1))  # no threshold can part equal scores
    return float(scores[best] + below[best]) / 2


def explain_confidence(present: float, counted: float | None, empty_frames: int | None) -> str:
    both = f"A frame is present, and an item is counted, from a confidence of {present:.2f}"
    if counted is None or empty_frames is None:
        return f"{both}. This older model does not say what that rests on; --confidence sets it."
    if level_for(empty_frames) == "box":
        return (
            f"{both}, which was best for the validation boxes. Choosing it by frames takes "
            f"{_ENOUGH_EMPTY_FRAMES} empty validation frames, and there were {empty_frames}."
        )
    return (
        f"A frame is present from a confidence of {present:.2f}, which best told the "
        f"{empty_frames:,} empty validation frames from the others. An item is counted from "
        f"{counted:.2f}, which was best for the validation boxes."
    )


def in_words(figures: Figures) -> str:
    return "precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}".format(**figures)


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
