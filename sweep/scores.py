"""SCORES: each measure, on each training frame."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from detector.data.dataset import Dataset, Frame

LAPLACIAN = "laplacian"
_MEASURES: dict[str, Callable[[Frame], float]] = {LAPLACIAN: lambda frame: frame.score}


class Scores(NamedTuple):
    measure: str
    by_name: Mapping[str, float]
    """Higher is sharper."""


def score_frames(dataset: Dataset) -> tuple[Scores, ...]:
    return tuple(
        Scores(name, {frame.name: measure(frame) for frame in dataset.splits["train"]})
        for name, measure in _MEASURES.items()
    )
