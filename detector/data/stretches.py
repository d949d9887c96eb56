"""Cutting videos into stretches, where there are too few to deal whole."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from blur.support.values import grouped
from detector.data.dataset import Frame, Split, count_boxes

Unit = list[Frame]
_ENOUGH_VIDEOS = 8
# Of each ten stretches, validation and test get one each. A verdict needs five in validation.
_DEALT_TOGETHER, _VALIDATION_STRETCHES = 10, 7
_SHORTEST_STRETCH = 2
# As a share of a stretch.
_GAP = 0.25
_LOSES_FRAMES_FIRST: list[Split] = ["train", "test", "val"]


def cut_if_few(
    units: Sequence[Unit], moments: Mapping[str, int]
) -> tuple[list[Unit], list[list[Unit]]]:
    """The units that stay whole, and each other one's stretches, which become units themselves."""
    boxes = [count_boxes(unit).total() for unit in units]
    if min(effective_count(boxes), effective_count(map(len, units))) >= _ENOUGH_VIDEOS:
        return list(units), []
    whole, videos = [], []
    for unit, own_boxes in zip(units, boxes, strict=True):
        # With empty frames too, each split needs a stretch of either kind.
        least = len({bool(frame.objects) for frame in unit})
        wanted = max(least, math.ceil(_VALIDATION_STRETCHES * own_boxes / max(1, sum(boxes))))
        most = len(_moments_of(unit, moments)) // (_DEALT_TOGETHER * _SHORTEST_STRETCH)
        if most:
            videos.append(_cut(unit, min(wanted, most) * _DEALT_TOGETHER, moments))
        else:
            whole.append(unit)
    return whole, videos


def _cut(video: Unit, count: int, moments: Mapping[str, int]) -> list[Unit]:
    times = _moments_of(video, moments)
    numbers = {time: n * count // len(times) for n, time in enumerate(times)}
    stretches = grouped(video, lambda frame: numbers[moments.get(frame.name, times[0])])
    return [[f._replace(unit=same[0].name) for f in same] for _, same in sorted(stretches.items())]


def frames_in_gaps(
    stretches: Sequence[Unit], split_of: Mapping[str, Split], moments: Mapping[str, int]
) -> Iterator[str]:
    """Wherever two splits meet, the one that can best spare them gives up some frames."""
    for before, after in pairwise(stretches):
        first, second = (_LOSES_FRAMES_FIRST.index(split_of[s[0].name]) for s in (before, after))
        if first != second:
            stretch = before if first < second else after
            times = _moments_of(stretch, moments)[:: -1 if first < second else 1]
            gap = set(times[: math.ceil(_GAP * len(times))])
            yield from (frame.name for frame in stretch if moments.get(frame.name) in gap)


def effective_count(sizes: Iterable[float]) -> float:
    """Kish's: so many units of equal size would say as much as these."""
    sizes = list(sizes)
    return sum(sizes) ** 2 / (sum(size**2 for size in sizes) or 1)


def _moments_of(frames: Unit, moments: Mapping[str, int]) -> list[int]:
    return sorted({moments[frame.name] for frame in frames if frame.name in moments})
