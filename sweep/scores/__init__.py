"""SCORES: each measure, on each frame that it can judge."""

import math
from collections.abc import Iterable, Sequence
from typing import cast, get_args

from msgspec import Struct

from blur.index import IN_REGIONS
from blur.measures import BRIGHTNESS, LAPLACIAN, MOTION, Measure
from blur.support.errors import InputError
from detector.data.dataset import Dataset, Frame
from detector.data.inspection import measure_again
from sweep.scores.imported import Column, read_scores

BOXES = "boxes"
_BUILT_IN = (*get_args(Measure), BOXES)
SURVEYED: tuple[Measure, ...] = (MOTION, BRIGHTNESS)


class Scores(Struct, frozen=True):
    measure: str
    by_name: dict[str, float]
    """Low scores are dropped. A frame with no score never is."""
    of_new_frames: Measure | None = None
    """The measure again, if it needs only pixels. Validation frames then have scores too."""
    reversed_flag: str = ""
    """For a user's own scores, the `--measure` that drops the other end."""

    @property
    def is_of_blur(self) -> bool:
        """Whether higher is sharper."""
        return self.measure in (LAPLACIAN, MOTION, BOXES) and not self.reversed_flag

    def of(self, frames: Iterable[Frame]) -> list[float]:
        return [self.by_name[frame.name] for frame in frames if frame.name in self.by_name]

    def keeps(self, frame: Frame, bt: float) -> bool:
        return self.by_name.get(frame.name, math.inf) >= bt


def check_measures(measures: Sequence[str], *, in_percent: bool) -> None:
    if not measures:
        raise InputError(f"--measure needs one of {', '.join(_BUILT_IN)}, or a file.")
    columns = [_column(measure) for measure in measures]
    names = [c.measure if c else measure for c, measure in zip(columns, measures, strict=True)]
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f"--measure has two called {name}. Give it once, or rename a file.")
    if len(measures) > 1 and not in_percent:
        raise InputError(
            "Measures differ in scale, so several need a --grid of shares: 0%:40%:10%."
        )
    if any(column and column.is_reversed for column in columns) and not in_percent:
        raise InputError("A minus negates the scores, so it needs a --grid of shares: 0%:40%:10%.")


def score_frames(
    dataset: Dataset, measures: Sequence[str] = (LAPLACIAN,), score_size: int | None = None
) -> tuple[Scores, ...]:
    return tuple(_score(dataset, measure, score_size) for measure in measures)


def _column(measure: str) -> Column | None:
    """None for a measure of our own."""
    if measure in _BUILT_IN:
        return None
    if not (column := Column.parse(measure)):
        raise InputError(f"--measure {measure} is not {', '.join(_BUILT_IN)} or a file.")
    return column


def _score(dataset: Dataset, measure: str, score_size: int | None) -> Scores:
    root, train, val = dataset.root, dataset.splits["train"], dataset.splits["val"]
    if column := _column(measure):
        by_name, reversed_flag = read_scores(column, dataset)
        return Scores(column.measure, by_name, None, reversed_flag)
    if measure == LAPLACIAN:
        return Scores(measure, {frame.name: frame.score for frame in train + val}, LAPLACIAN)
    if measure == BOXES:
        frames = [frame for frame in train if frame.objects]
        regions = [tuple(box[1:5] for box in frame.objects) for frame in frames]
        found = measure_again(root, frames, "Scoring", score_size=score_size, regions=regions)
        return Scores(
            measure, {f.name: m.of(IN_REGIONS) for f, m in zip(frames, found, strict=True)}
        )
    found = measure_again(root, train + val, "Scoring", score_size=score_size, measures=[measure])
    by_name = {
        frame.name: measurement.of(measure)
        for frame, measurement in zip(train + val, found, strict=True)
    }
    return Scores(measure, by_name, cast(Measure, measure))
