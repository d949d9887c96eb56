"""The frames that the report shows. Their number and size are bounded, whatever the dataset."""

import base64
import json
import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from blur.images import UnreadableImage, decode, read_bytes
from blur.support.files import digest_of
from detector.data.dataset import Dataset, Frame
from detector.model.detection import Detection
from detector.serve.drawing import draw
from sweep.result import Best
from sweep.run_folder import RunFolder

_MOST_THRESHOLDS = 8
_EACH_SIDE = 3
_DETECTED_FRAMES = 4


class Picture(NamedTuple):
    name: str
    score: float
    source: str | None
    """A data URI. None if the file has gone or changed since the run."""


class Border(NamedTuple):
    bt: float
    dropped: list[Picture]
    kept: list[Picture]


def borders(dataset: Dataset, thresholds: Sequence[float]) -> list[Border]:
    """The training frames just either side of each threshold that drops any."""
    frames = sorted(dataset.splits["train"], key=lambda frame: frame.score)
    cuts = {
        bisect_left(frames, bt, key=lambda frame: frame.score): bt for bt in reversed(thresholds)
    }
    chosen = sorted(cut for cut in cuts if cut)
    return [
        Border(
            cuts[cut],
            [_picture(dataset, frame, 256) for frame in frames[max(0, cut - _EACH_SIDE) : cut]],
            [_picture(dataset, frame, 256) for frame in frames[cut : cut + _EACH_SIDE]],
        )
        for cut in chosen[:: math.ceil(len(chosen) / _MOST_THRESHOLDS) or 1]
    ]


def detections(
    dataset: Dataset, folder: RunFolder, best: Best, predictions: str
) -> dict[str, list[Picture]]:
    """The winner on the sharpest and the blurriest validation frames that hold something."""
    frames = sorted((f for f in dataset.splits["val"] if f.objects), key=lambda frame: frame.score)
    count = min(_DETECTED_FRAMES, math.ceil(len(frames) / 2))
    names = {number: name for name, number in dataset.category_ids.items()}
    found: dict[int, list[Detection]] = {frame.id: [] for frame in frames[:count] + frames[-count:]}
    for record in json.loads((folder.path / predictions).read_bytes()):
        if record["image_id"] in found and record["score"] >= best["presence"]["confidence"]:
            detection = Detection(names[record["category_id"]], record["score"], record["bbox"])
            found[record["image_id"]].append(detection)
    return {
        label: [_picture(dataset, frame, 400, found[frame.id]) for frame in chosen]
        for label, chosen in (
            ("Sharpest", frames[: -count - 1 : -1]),
            ("Blurriest", frames[:count]),
        )
    }


def _picture(dataset: Dataset, frame: Frame, size: int, found: Sequence[Detection] = ()) -> Picture:
    try:
        data = read_bytes(dataset.root / frame.name)
    except UnreadableImage:
        data = b""
    if digest_of(data) != frame.digest:
        return Picture(frame.name, frame.score, None)
    jpeg = draw(decode(data).pixels, found, dataset.trained_classes, longest_side=size)
    return Picture(
        frame.name, frame.score, "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
    )
