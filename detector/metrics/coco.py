"""COCO AP on a scale of 0 to 100. It is pycocotools', at a cost that the classes do not sway."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from detector.data.dataset import Frame
from detector.metrics.matches import IOU_LEVELS, Matches, Places, Values

_PAIRS_AT_ONCE = 1 << 18


class Metrics(TypedDict):
    ap: float
    ap50: float
    ap75: float
    per_class: dict[str, float]
    """Only for the classes that have a box in the split."""


class Evaluation(NamedTuple):
    metrics: Metrics
    matches: Matches


class _Boxes(NamedTuple):
    frames: Places
    classes: Places
    sides: Values
    """Rows of x, y, width and height."""
    extra: Values
    """A detection's score, or whether a labelled box is a crowd."""

    @classmethod
    def of(cls, rows: Iterator[tuple[float, ...]]) -> "_Boxes":
        table = np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, 7).T
        return cls(table[0].astype(np.intp), table[1].astype(np.intp), table[2:6], table[6])

    def at(self, places: Places | NDArray[np.bool_]) -> "_Boxes":
        frames, classes, sides, extra = self
        return _Boxes(frames[places], classes[places], sides[:, places], extra[places])

    @property
    def groups(self) -> Places:
        """Only boxes of one frame and one class are compared."""
        return self.frames << 32 | self.classes


def evaluate(
    frames: Sequence[Frame], category_ids: Mapping[str, int], results: Iterable[Mapping[str, Any]]
) -> Evaluation:
    """Score all COCO `results` against `frames`, which must hold at least one box."""
    truth, found = _tables(frames, category_ids, results)
    # Equal scores are ordered as pycocotools orders them.
    ids = np.unique([frame.id for frame in frames], return_inverse=True)[1]
    found = found.at(np.lexsort((ids[found.frames], found.classes, -found.extra)))
    hits, ignored, _ = _match(found, truth.at(truth.groups.argsort(kind="stable")))
    counted = truth.at(truth.extra == 0)
    matches = Matches(
        box_frames=counted.frames,
        box_classes=counted.classes,
        frames=found.frames,
        classes=found.classes,
        scores=found.extra,
        hits=hits,
        ignored=ignored,
    )
    once = np.ones((1, len(frames)), np.int32)
    names = sorted(category_ids, key=lambda name: category_ids[name])
    by_class = {names[column]: aps[:, 0] for column, aps in matches.class_aps(once)}
    return Evaluation(metrics_of(by_class), matches)


def metrics_of(by_class: Mapping[str, Values]) -> Metrics:
    """From each class's AP at each IoU."""
    by_iou = np.mean(list(by_class.values()), axis=0)
    return Metrics(
        ap=float(by_iou.mean()),
        ap50=float(by_iou[0]),
        ap75=float(by_iou[5]),
        per_class={name: float(by_class[name].mean()) for name in sorted(by_class)},
    )


def outcomes_in(
    frame: Frame, category_ids: Mapping[str, int], results: Sequence[Mapping[str, Any]]
) -> tuple[list[str], list[str]]:
    """At IoU 0.5, what became of each of its boxes, and of each result, which come best first."""
    truth, found = _tables([frame], category_ids, results)
    order = truth.groups.argsort(kind="stable")
    hits, ignored, is_free = (rows[0] for rows in _match(found, truth.at(order)))
    of_boxes = np.select(
        [truth.extra > 0, is_free[order.argsort()]], ["ignored", "missed"], "right"
    )
    return of_boxes.tolist(), np.select([ignored, hits], ["ignored", "right"], "false").tolist()


def _tables(
    frames: Sequence[Frame], category_ids: Mapping[str, int], results: Iterable[Mapping[str, Any]]
) -> tuple[_Boxes, _Boxes]:
    column_of = {number: column for column, number in enumerate(sorted(category_ids.values()))}
    row_of = {frame.id: row for row, frame in enumerate(frames)}
    truth = _Boxes.of(
        (row, column_of[category_ids[box.name]], *box[1:])
        for row, frame in enumerate(frames)
        for box in frame.boxes
    )
    found = _Boxes.of(
        (row_of[r["image_id"]], column_of[r["category_id"]], *r["bbox"], r["score"])
        for r in results
    )
    return truth, found


def _match(found: _Boxes, truth: _Boxes) -> tuple[NDArray[np.bool_], ...]:
    """Best first, each detection takes the closest free box, or else a crowd, at each IoU.

    All groups take their turns together, so there are as many as the fullest has detections.
    """
    hits, ignored = np.zeros((2, len(IOU_LEVELS), len(found.frames)), bool)
    is_free, is_crowd = np.ones((len(IOU_LEVELS), len(truth.frames)), bool), truth.extra > 0
    for detections, boxes, ious in _turns(found, truth):
        firsts = np.flatnonzero(np.diff(detections, prepend=-1))
        is_open = (ious >= IOU_LEVELS[:, None]) & is_free[:, boxes]
        offers = np.where(is_open, np.arange(len(boxes)), len(boxes))
        best = np.minimum.reduceat(offers, firsts, axis=1)
        levels, pairs = np.nonzero(best < len(boxes))[0], best[best < len(boxes)]
        took_crowd = is_crowd[boxes[pairs]]
        hits[levels, detections[pairs]] = ~took_crowd
        ignored[levels, detections[pairs]] = took_crowd
        is_free[levels, boxes[pairs]] = took_crowd
    return hits, ignored, is_free


def _turns(found: _Boxes, truth: _Boxes) -> Iterator[tuple[Places, Places, Values]]:
    """Pairs that overlap enough, by detection and then by its preference."""
    if not (parts := list(_near_pairs(found, truth))):
        return
    detections, boxes, ious = map(np.concatenate, zip(*parts, strict=True))
    _, firsts, detection_of_pair = np.unique(detections, return_index=True, return_inverse=True)
    groups = found.groups[detections[firsts]]
    order = groups.argsort(kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    order = np.lexsort((-boxes, -ious, truth.extra[boxes], detections, turns[detection_of_pair]))
    for pairs in np.split(order, np.bincount(turns[detection_of_pair]).cumsum())[:-1]:
        yield detections[pairs], boxes[pairs], ious[pairs]


def _near_pairs(found: _Boxes, truth: _Boxes) -> Iterator[tuple[Places, Places, Values]]:
    starts, ends = (np.searchsorted(truth.groups, found.groups, side) for side in ("left", "right"))
    at_once = max(1, _PAIRS_AT_ONCE // (ends - starts).max(initial=1))
    for first in range(0, len(starts), at_once):
        part = slice(first, first + at_once)
        counts = ends[part] - starts[part]
        detections = first + np.arange(len(counts)).repeat(counts)
        boxes = np.arange(counts.sum()) + (ends[part] - counts.cumsum()).repeat(counts)
        ious = _ious(found.sides[:, detections], truth.sides[:, boxes], truth.extra[boxes] > 0)
        is_near = ious >= IOU_LEVELS[0]
        yield detections[is_near], boxes[is_near], ious[is_near]


def _ious(found: Values, truth: Values, is_crowd: NDArray[np.bool_]) -> Values:
    """Against a crowd, it is the share of the detection that lies inside."""
    ends = np.minimum(found[:2] + found[2:], truth[:2] + truth[2:])
    shared = (ends - np.maximum(found[:2], truth[:2])).clip(min=0).prod(axis=0)
    area = found[2] * found[3]
    union = np.where(is_crowd, area, area + truth[2] * truth[3] - shared)
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)
