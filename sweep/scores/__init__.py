"""SCORES: each measure, on each frame that it can judge."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast, get_args

from msgspec import Struct

from blur import index
from blur.measures import LAPLACIAN, Measure
from blur.support.console import progress
from blur.support.errors import InputError
from detector.data.dataset import Dataset, Frame
from sweep.scores.own import read_scores

BOXES = "boxes"
_BUILT_IN = (*get_args(Measure), BOXES)


class Scores(Struct, frozen=True):
    measure: str
    by_name: dict[str, float]
    """Higher is sharper. A frame with no score is never dropped."""
    of_new_frames: Measure | None = None
    """The measure again, if it needs only pixels. Validation frames then have scores too."""

    def of(self, frames: Iterable[Frame]) -> list[float]:
        return [self.by_name[frame.name] for frame in frames if frame.name in self.by_name]

    def keeps(self, frame: Frame, bt: float) -> bool:
        return self.by_name.get(frame.name, math.inf) >= bt


def check_measures(measures: Sequence[str], *, in_percent: bool) -> None:
    """So that a bad one stops a sweep before the scoring."""
    names = [Path(measure).stem for measure in measures]
    for measure, name in zip(measures, names, strict=True):
        if measure not in _BUILT_IN and not os.path.isfile(os.path.expanduser(measure)):
            raise InputError(f"--measure {measure} is not {', '.join(_BUILT_IN)} or a file.")
        if names.count(name) > 1:
            raise InputError(f"--measure has two called {name}. Give it once, or rename a file.")
    if not measures:
        raise InputError(f"--measure needs one of {', '.join(_BUILT_IN)}, or a file.")
    if len(measures) > 1 and not in_percent:
        raise InputError(
            "Measures differ in scale, so several need a --grid of shares: 0%:40%:10%."
        )


def score_frames(
    dataset: Dataset, measures: Sequence[str] = (LAPLACIAN,), score_size: int | None = None
) -> tuple[Scores, ...]:
    return tuple(_score(dataset, measure, score_size) for measure in measures)


def _score(dataset: Dataset, measure: str, score_size: int | None) -> Scores:
    train, val = dataset.splits["train"], dataset.splits["val"]
    if measure not in _BUILT_IN:
        return Scores(Path(measure).stem, read_scores(Path(measure).expanduser(), dataset))
    if measure == LAPLACIAN:
        return Scores(measure, {frame.name: frame.score for frame in train + val}, LAPLACIAN)
    if measure == BOXES:
        extras = {
            frame: index.Extra(LAPLACIAN, tuple(box[1:5] for box in frame.objects))
            for frame in train
            if frame.objects
        }
        return Scores(measure, _from_index(dataset.root, extras, score_size))
    extra = index.Extra(cast(Measure, measure))
    by_name = _from_index(dataset.root, dict.fromkeys(train + val, extra), score_size)
    return Scores(measure, by_name, extra.measure)


def _from_index(
    root: Path, extras: dict[Frame, index.Extra], score_size: int | None
) -> dict[str, float]:
    paths, scores = [os.path.join(root, frame.name) for frame in extras], {}
    with progress("Scoring", len(paths)) as show:
        outcomes = index.measure(
            paths, score_size=score_size, extras=list(extras.values()), on_progress=show
        )
    for frame, found in zip(extras, outcomes, strict=True):
        if isinstance(found, index.Unreadable) or found.digest != frame.digest:
            raise InputError(
                f"{root / frame.name} changed while it was read. Run the command again."
            )
        scores[frame.name] = cast(float, found.extra)
    return scores
