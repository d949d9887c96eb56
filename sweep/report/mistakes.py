"""The saved model's detections on a few validation frames, held against their labels."""

from collections.abc import Sequence
from typing import NamedTuple

from blur.support.values import grouped
from detector.data.dataset import Frame
from detector.detection import CocoResult
from detector.metrics.coco import outcomes_in
from sweep.outputs.finished import Finished
from sweep.report.pictures import Camera, Picture

_FRAMES_AT_EACH_END, _SIZE, _MOST_MARKS = 3, 560, 100


class Mark(NamedTuple):
    outcome: str
    text: str
    percents: list[float]
    """Of the frame: left, top, width and height."""


class Example(NamedTuple):
    picture: Picture
    labelled: list[Mark]
    found: list[Mark]


def examples(run: Finished, camera: Camera) -> dict[str, list[Example]]:
    frames = sorted((f for f in run.dataset.splits["val"] if f.objects), key=lambda f: f.score)
    count, confidence = (
        min(_FRAMES_AT_EACH_END, (len(frames) + 1) // 2),
        run.saved.presence.count_confidence or run.saved.presence.confidence,
    )
    confident = (r for r in run.records(run.saved).predictions("val") if r["score"] >= confidence)
    found = grouped(confident, lambda result: result["image_id"])
    ends = {"blurriest": frames[:count], "sharpest": frames[::-1][:count]}
    return {
        end: [
            _example(picture, found.get(picture.frame.id, []), run)
            for picture in camera.pictures(own, _SIZE, crops=False)
        ]
        for end, own in ends.items()
    }


def _example(picture: Picture, results: Sequence[CocoResult], run: Finished) -> Example:
    frame, ids = picture.frame, run.dataset.category_ids
    names = {number: name for name, number in ids.items()}
    of_boxes, of_results = outcomes_in(frame, ids, results)
    labelled = [
        Mark(
            outcome,
            f"missed {box.name}" if outcome == "missed" else box.name,
            _percents(box[1:5], frame),
        )
        for box, outcome in zip(frame.boxes, of_boxes, strict=True)
    ]
    found = [
        Mark(
            outcome,
            f"{'false ' * (outcome == 'false')}{names[r['category_id']]} {r['score']:.2f}",
            _percents(r["bbox"], frame),
        )
        for r, outcome in zip(results, of_results, strict=True)
    ]
    return Example(picture, labelled[:_MOST_MARKS], found[:_MOST_MARKS])


def _percents(sides: Sequence[float], frame: Frame) -> list[float]:
    wholes = [frame.width, frame.height] * 2
    return [round(100 * side / whole, 1) for side, whole in zip(sides, wholes, strict=True)]
