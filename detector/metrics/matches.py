"""Detections matched to boxes once, so that AP can be had for any weighting of the frames."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

IOU_LEVELS = 10
_RECALL_LEVELS = np.linspace(0, 1, 101)
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Matches:
    """All arrays but `boxes` run over the detections, from the highest score down."""

    boxes: NDArray[np.int32]
    """How many boxes each frame has of each class."""
    frames: NDArray[np.int32]
    classes: NDArray[np.int32]
    scores: NDArray[np.float64]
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
        kept = looked_at[self.frames]
        arrays = {name: array[..., kept] for name, array in vars(self).items() if name != "boxes"}
        return Matches(boxes=self.boxes, **arrays)

    def ap(self, weights: NDArray[np.int32]) -> NDArray[np.float64]:
        """AP for each row of `weights`, which says how often each frame counts. NaN with no box."""
        total, classes = np.zeros(len(weights)), np.zeros(len(weights))
        for column in np.flatnonzero(self.boxes.any(axis=0)):
            own = np.flatnonzero(self.classes == column)
            boxes = weights @ self.boxes[:, column]
            rows = max(1, _CELLS_AT_ONCE // max(1, len(own)))
            for part in (slice(start, start + rows) for start in range(0, len(weights), rows)):
                total[part] += self._class_ap(own, weights[part], boxes[part])
            classes += boxes > 0
        return 100 * total / np.where(classes > 0, classes, np.nan)

    def _class_ap(
        self, own: NDArray[np.intp], weights: NDArray[np.int32], boxes: NDArray[np.int32]
    ) -> NDArray[np.float64]:
        counts = weights[:, self.frames[own]]
        all_so_far = counts.cumsum(axis=1)
        total = np.zeros(len(weights))
        for hits, ignored in zip(self.hits[:, own], self.ignored[:, own], strict=True):
            judged = all_so_far[:, hits]
            if ignored.any():
                judged = judged - (counts * ignored).cumsum(axis=1)[:, hits]
            # Recall moves only at a hit, and precision peaks only there.
            right = counts[:, hits].cumsum(axis=1)
            precision = right / np.maximum(judged, 1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            reached = np.searchsorted(
                _RECALL_LEVELS, right / np.maximum(boxes, 1)[:, None], "right"
            )
            total += (envelope * np.diff(reached, axis=1, prepend=0)).sum(axis=1)
        return total / (IOU_LEVELS * len(_RECALL_LEVELS))
