"""The saved model's detections on a few validation frames, beside their labels."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice, product
from typing import NamedTuple

from blur.support.values import grouped
from detector.data.dataset import Frame
from detector.detection import CocoResult
from detector.metrics.coco import outcomes_in
from sweep.outputs.finished import Finished
from sweep.report.pictures import Picture, PictureMaker

_FRAMES_AT_EACH_END, _SIZE, _MOST_MARKS = 3, 720, 100
# The boxes' numbers lie in a grid of squares, so that none covers another. page.css has it too.
_COLUMNS = 16


class Mark(NamedTuple):
    outcome: str
    text: str
    percents: list[float]
    """Of the frame: left, top, width and height."""
    square: tuple[int, int]
    """The column and the row of its number."""


class Example(NamedTuple):
    picture: Picture
    labelled: list[Mark]
    found: list[Mark]
    left_out: int


def examples(run: Finished, maker: PictureMaker) -> dict[str, list[Example]]:
    frames = sorted((f for f in run.dataset.splits["val"] if f.objects), key=lambda f: f.score)
    count = min(_FRAMES_AT_EACH_END, (len(frames) + 1) // 2)
    confidence = run.saved.presence.count_confidence or run.saved.presence.confidence
    confident = (r for r in run.records(run.saved).predictions("val") if r["score"] >= confidence)
    found = grouped(confident, lambda result: result["image_id"])
    ends = {"blurriest": frames[:count], "sharpest": frames[::-1][:count]}
    return {
        end: [
            _example(picture, found.get(picture.frame.id, []), run)
            for picture in maker.pictures(chosen, _SIZE, crops=False)
        ]
        for end, chosen in ends.items()
    }


def _example(picture: Picture, results: Sequence[CocoResult], run: Finished) -> Example:
    frame, ids = picture.frame, run.dataset.category_ids
    names = {number: name for name, number in ids.items()}
    of_boxes, of_results = outcomes_in(frame, ids, results)
    boxes = ((box.name, box[1:5]) for box in frame.boxes)
    detections = ((f"{names[r['category_id']]:.60} {r['score']:.2f}", r["bbox"]) for r in results)
    labelled, found = _marks(of_boxes, boxes, frame), _marks(of_results, detections, frame)
    left_out = len(frame.boxes) + len(results) - len(labelled) - len(found)
    return Example(picture, labelled, found, left_out)


def _marks(
    outcomes: Iterable[str], boxes: Iterable[tuple[str, Sequence[float]]], frame: Frame
) -> list[Mark]:
    """Each number takes the free square that is nearest to its box's top left corner."""
    side, wholes, marks = frame.width / _COLUMNS, [frame.width, frame.height] * 2, []
    rows = min(max(1, int(frame.height / side)), 4 * _COLUMNS)
    free = [(column, row) for row, column in product(range(rows), range(_COLUMNS))]
    pairs = islice(zip(outcomes, boxes, strict=True), min(_MOST_MARKS, len(free)))
    for outcome, (text, bbox) in pairs:
        corner = bbox[0] / side, bbox[1] / side
        free.remove(square := min(free, key=lambda square: math.dist(square, corner)))
        percents = [round(100 * part / whole, 1) for part, whole in zip(bbox, wholes, strict=True)]
        marks.append(Mark(outcome, text, percents, square))
    return marks
