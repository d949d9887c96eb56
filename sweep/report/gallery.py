"""The frames that the report shows. Their number and size are bounded, whatever the dataset."""

import base64
import math
from collections.abc import Sequence
from typing import NamedTuple

from blur.images import UnreadableImage, decode, read_unchanged
from blur.support.values import grouped
from detector.data.dataset import Frame
from detector.model.detection import Detection
from detector.serve.drawing import draw
from sweep.outputs.comparisons import Comparison
from sweep.outputs.finished import Finished
from sweep.scores import Scores

_MOST_THRESHOLDS = 8
_EACH_SIDE = 3
_DETECTED_FRAMES = 4


class Picture(NamedTuple):
    name: str
    score: float
    source: str | None
    """A data URI. None if the file has gone or changed since it was scored."""


class Gallery:
    def __init__(self, run: Finished) -> None:
        self._run = run
        self.troubles: list[str] = []

    def borders(
        self, comparison: Comparison, scores: Scores
    ) -> list[tuple[float, list[Picture], list[Picture]]]:
        """Each threshold that drops any, with the frames that it just drops and just keeps."""
        scored = (f for f in self._run.dataset.splits["train"] if f.name in scores.by_name)
        frames = [frame._replace(score=scores.by_name[frame.name]) for frame in scored]
        frames.sort(key=lambda frame: frame.score)
        candidates = [c.first for c in comparison.cells if c.first.role == "candidate"]
        distinct = [same[0] for same in grouped(candidates, lambda t: t.training).values()]
        borders, most = [], math.ceil(_MOST_THRESHOLDS / len(self._run.scored))
        for trial in distinct[:: math.ceil(len(distinct) / most) or 1]:
            names = self._run.selection(trial)
            dropped = [frame for frame in frames if frame.name not in names][-_EACH_SIDE:]
            kept = [frame for frame in frames if frame.name in names][:_EACH_SIDE]
            borders.append((trial.bt, self._pictures(dropped, 256), self._pictures(kept, 256)))
        return borders

    def detections(self) -> dict[str, list[Picture]]:
        """The winner on the sharpest and the blurriest validation frames that hold something."""
        best, dataset = self._run.best, self._run.dataset
        frames = sorted((f for f in dataset.splits["val"] if f.objects), key=lambda f: f.score)
        count = min(_DETECTED_FRAMES, math.ceil(len(frames) / 2))
        names = {number: name for name, number in dataset.category_ids.items()}
        found: dict[int, list[Detection]] = {}
        for record in self._run.records(best).predictions("val"):
            if record["score"] >= best.presence.confidence:
                x, y, width, height = record["bbox"]
                detection = Detection(
                    names[record["category_id"]], record["score"], (x, y, width, height)
                )
                found.setdefault(record["image_id"], []).append(detection)
        return {
            "Sharpest": self._pictures(frames[::-1][:count], 400, found),
            "Blurriest": self._pictures(frames[:count], 400, found),
        }

    def _pictures(
        self, frames: Sequence[Frame], size: int, found: dict[int, list[Detection]] | None = None
    ) -> list[Picture]:
        pictures, dataset = [], self._run.dataset
        for frame in frames:
            try:
                pixels = decode(read_unchanged(dataset.root / frame.name, frame.digest)).pixels
            except UnreadableImage as error:
                self.troubles.append(f"{dataset.root / frame.name}: {error}")
                source = None
            else:
                boxes = (found or {}).get(frame.id, ())
                jpeg = draw(pixels, boxes, dataset.trained_classes, longest_side=size)
                source = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
            pictures.append(Picture(frame.name, frame.score, source))
        return pictures
