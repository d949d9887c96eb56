"""COCO AP, from pycocotools, on a scale of 0 to 100."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple, TypedDict

import numpy as np

from detector.data.coco_form import coco_document
from detector.data.dataset import Frame
from detector.metrics.matches import IOU_LEVELS, Matches


class Metrics(TypedDict):
    ap: float
    ap50: float
    ap75: float
    per_class: dict[str, float]
    """Only for the classes that have a box in the split."""


class Evaluation(NamedTuple):
    metrics: Metrics
    matches: Matches


def evaluate(
    frames: Sequence[Frame], category_ids: Mapping[str, int], results: Sequence[Mapping[str, Any]]
) -> Evaluation:
    """Score COCO `results` against `frames`, which must hold at least one box."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = coco_document(frames, category_ids)
        truth.createIndex()
        found = truth.loadRes([dict(result) for result in results]) if results else COCO()
        judge = COCOeval(truth, found, "bbox")
        # AP by object size and with fewer detections is not reported, and is most of the work.
        judge.params.areaRng, judge.params.areaRngLbl = [[0, 1e10]], ["all"]
        judge.params.maxDets = [100]
        judge.evaluate()
        judge.accumulate()

    names = {number: name for name, number in category_ids.items()}
    precision = 100 * judge.eval["precision"][..., 0, 0]  # by IoU, recall and class
    has_boxes = precision[0, 0] >= 0
    scored = [names[n] for n, has in zip(judge.params.catIds, has_boxes, strict=True) if has]
    precision = precision[..., has_boxes]
    metrics = Metrics(
        ap=float(precision.mean()),
        ap50=float(precision[0].mean()),
        ap75=float(precision[5].mean()),
        per_class=dict(sorted(zip(scored, precision.mean(axis=(0, 1)).tolist(), strict=True))),
    )
    return Evaluation(metrics, _matches(judge, frames))


def _matches(judge: Any, frames: Sequence[Frame]) -> Matches:
    row_of = {frame.id: row for row, frame in enumerate(frames)}
    column_of = {number: column for column, number in enumerate(judge.params.catIds)}
    boxes = np.zeros((len(frames), len(column_of)), np.int32)
    places: list[tuple[int, int]] = []
    scores: list[float] = []
    hits, ignored = [np.zeros((IOU_LEVELS, 0), bool)], [np.zeros((IOU_LEVELS, 0), bool)]
    for record in filter(None, judge.evalImgs):
        place = row_of[record["image_id"]], column_of[record["category_id"]]
        boxes[place] = np.count_nonzero(record["gtIgnore"] == 0)
        places += [place] * len(record["dtScores"])
        scores += record["dtScores"]
        ignored.append(record["dtIgnore"].astype(bool))
        hits.append((record["dtMatches"] > 0) & ~ignored[-1])
    order = np.argsort(-np.array(scores), kind="stable")
    rows, columns = np.array(places, np.int32).reshape(-1, 2)[order].T
    return Matches(
        boxes=boxes,
        frames=rows,
        classes=columns,
        scores=np.array(scores)[order],
        hits=np.hstack(hits)[:, order],
        ignored=np.hstack(ignored)[:, order],
    )
