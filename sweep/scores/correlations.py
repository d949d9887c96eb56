"""What each measure goes with on the training frames, besides blur."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blur.measures import LAPLACIAN, MOTION
from detector.data.dataset import Frames
from sweep.scores import Scores

Correlations = dict[str, dict[str, float | None]]
"""By measure, and then by what it is held against. None where one side never varies."""
# Blur itself differs between videos, so it takes more to blame the group.
_NOTABLE_CORRELATION = {"brightness": 0.4, "boxes": 0.4, "group": 0.8}
_RISES_WITH_BLUR = -0.4
WORDS = {
    "sharpness": "sharpness",
    "brightness": "brightness",
    "boxes": "the number of boxes",
    "group": "the scene or group",
}


def correlate(
    scored: Sequence[Scores], train: Frames, motion: Scores, light: Scores
) -> Correlations:
    found = {}
    for scores in scored:
        frames = [frame for frame in train if frame.name in scores.by_name]
        ranks = _ranks(scores.of(frames))
        found[scores.measure] = {
            "brightness": _correlation(ranks, _ranks(light.of(frames))),
            "boxes": _correlation(ranks, _ranks([len(frame.objects) for frame in frames])),
        }
        if not scores.is_of_blur:  # by whichever blur score it follows more closely
            blur = motion.of(frames), [frame.score for frame in frames]
            both = (_correlation(ranks, _ranks(values)) for values in blur)
            found[scores.measure]["sharpness"] = max(both, key=lambda r: abs(r or 0))
        if in_units := [n for n, frame in enumerate(frames) if frame.unit]:
            scenes = [frames[n].video or frames[n].unit_name for n in in_units]
            ratio = _correlation_ratio(ranks[in_units], scenes)
            if ratio is not None and 2 * len(in_units) >= len(frames):
                found[scores.measure]["group"] = ratio
    return found


def confounders(correlations: Correlations) -> list[str]:
    """What the Laplacian follows here other than blur, unless `motion` has been tried already."""
    if MOTION in correlations:
        return []
    found = correlations.get(LAPLACIAN, {})
    return [
        WORDS[name]
        for name, value in found.items()
        if abs(value or 0) >= _NOTABLE_CORRELATION[name]
    ]


def rises_with_blur(correlations: Correlations, measure: str) -> bool:
    return (correlations[measure].get("sharpness") or 0) <= _RISES_WITH_BLUR


def _ranks(values: Sequence[float]) -> NDArray[np.float64]:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places]


def _correlation(one: NDArray[np.float64], other: NDArray[np.float64]) -> float | None:
    return round(float(np.corrcoef(one, other)[0, 1]), 3) if one.std() and other.std() else None


def _correlation_ratio(ranks: NDArray[np.float64], units: Sequence[str]) -> float | None:
    """From 0 to 1, less what so many units would explain by chance."""
    _, places, counts = np.unique(units, return_inverse=True, return_counts=True)
    if not 1 < len(counts) < len(ranks) or not ranks.std():
        return None
    within = ranks - (np.bincount(places, ranks) / counts)[places]
    unexplained = within @ within / (len(ranks) - len(counts)) / ranks.var(ddof=1)
    return round(math.sqrt(max(0, 1 - unexplained)), 3)
