"""Detections matched to boxes once, so that AP can be had for any weighting of the frames."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

IOU_LEVELS = np.linspace(0.5, 0.95, 10)
_RECALL_STEPS = 100
_CELLS_AT_ONCE = 1 << 20
Places = NDArray[np.intp]
Weights = NDArray[np.int32]
Values = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Matches:
    """Two arrays run over the labelled boxes, and the rest over the detections, best first."""

    box_frames: Places
    box_classes: Places
    frames: Places
    classes: Places
    scores: Values
    hits: NDArray[np.bool_]
    """One row for each IoU from 0.5 to 0.95."""
    ignored: NDArray[np.bool_]
    """Matched to a crowd box, and so neither right nor wrong."""

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **vars(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Matches":
        return cls(**np.load(io.BytesIO(data)))

    def only_in(self, looked_at: NDArray[np.bool_]) -> "Matches":
        """As if the other frames had been skipped, and so all of their boxes missed."""
        kept, names = looked_at[self.frames], ("frames", "classes", "scores", "hits", "ignored")
        return replace(self, **{name: getattr(self, name)[..., kept] for name in names})

    def of_frames(self, places: Sequence[int]) -> "Matches":
        """As if just the frames at these ascending `places` had been scored."""
        count = 1 + max(self.frames.max(initial=0), self.box_frames.max(initial=0), *places[-1:])
        numbers = np.full(count, -1)
        numbers[list(places)] = np.arange(len(places))
        found, boxes = self.only_in(numbers >= 0), numbers[self.box_frames] >= 0
        return replace(
            found,
            frames=numbers[found.frames],
            box_frames=numbers[self.box_frames[boxes]],
            box_classes=self.box_classes[boxes],
        )

    def ap(self, weights: Weights) -> Values:
        """AP for each row of `weights`, which says how often each frame counts. NaN with no box."""
        total, classes = np.zeros((2, len(weights)))
        for _, aps in self.class_aps(weights):
            total += np.nan_to_num(aps.mean(axis=0))
            classes += np.isfinite(aps[0])
        return total / np.where(classes > 0, classes, np.nan)

    def class_aps(self, weights: Weights) -> Iterator[tuple[int, Values]]:
        """For each class that has a box: its AP by IoU and by row of `weights`, or NaN."""
        by_frame, found = np.ascontiguousarray(weights.T), _places_of(self.classes)
        for column, boxes in _places_of(self.box_classes).items():
            detections = found.get(column, boxes[:0])
            at_once = max(1, _CELLS_AT_ONCE // max(len(detections), len(boxes)))
            parts = (by_frame[:, n : n + at_once] for n in range(0, len(weights), at_once))
            yield column, np.hstack([self._class_aps(detections, boxes, part) for part in parts])

    def _class_aps(self, detections: Places, boxes: Places, by_frame: Weights) -> Values:
        wanted = by_frame[self.box_frames[boxes]].sum(axis=0)
        counts = by_frame[self.frames[detections]]
        # Most detections are wrong at every IoU, and count only in the running total.
        matched = np.flatnonzero(
            (self.hits[:, detections] | self.ignored[:, detections]).any(axis=0)
        )
        so_far, counts = counts.cumsum(axis=0, dtype=np.int32)[matched], counts[matched]
        detections, sums = detections[matched], []
        for hits, ignored in zip(
            self.hits[:, detections], self.ignored[:, detections], strict=True
        ):
            judged = so_far[hits]
            if ignored.any():
                judged = judged - (counts * ignored[:, None]).cumsum(axis=0)[hits]
            sums.append(_precision_sum(counts[hits].cumsum(axis=0), judged, np.maximum(wanted, 1)))
        return np.where(wanted > 0, 100 * np.array(sums) / (_RECALL_STEPS + 1), np.nan)


def _precision_sum(right: Places, judged: Weights, wanted: Places) -> Values:
    """Over COCO's levels of recall. Recall moves only at a hit, and precision peaks only there."""
    envelope = np.maximum.accumulate((right / np.maximum(judged, 1))[::-1])[::-1]
    recall = right / wanted
    nearest = np.rint(_RECALL_STEPS * recall)
    reached = nearest + (nearest * (1 / _RECALL_STEPS) <= recall)  # rounded as COCO's levels are
    return np.einsum("hr,hr->r", envelope, np.diff(reached, axis=0, prepend=0))


def _places_of(values: Places) -> dict[int, Places]:
    order = values.argsort(kind="stable")
    kinds, firsts = np.unique(values[order], return_index=True)
    return dict(zip(kinds.tolist(), np.split(order, firsts)[1:], strict=True))
