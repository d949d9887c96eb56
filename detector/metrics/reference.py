"""COCO AP by pycocotools itself, which is the figure that people cite."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detector.data.coco_form import coco_document
from detector.data.dataset import Frame, count_boxes, most_boxes
from detector.metrics.coco import Metrics, metrics_of
from detector.recipe import USUAL_DETECTIONS, detection_limit


def pycocotools_metrics(
    frames: Sequence[Frame], category_ids: Mapping[str, int], results: Sequence[Mapping[str, Any]]
) -> Metrics:
    """For objects of all sizes together, which is a twelfth of its usual work."""
    truth = COCO()
    truth.dataset = coco_document(frames, category_ids)
    with redirect_stdout(io.StringIO()):
        truth.createIndex()
        # It writes into the results, and cannot load an empty list.
        found = truth.loadRes([dict(result) for result in results]) if results else COCO()
        evaluator = COCOeval(truth, found, "bbox")
        evaluator.params.areaRng = [[0, 1e10]]
        evaluator.params.maxDets = [detection_limit(USUAL_DETECTIONS, most_boxes(frames))]
        evaluator.evaluate()
        evaluator.accumulate()
    by_id = dict(zip(evaluator.params.catIds, evaluator.eval["precision"].T[0, 0], strict=True))
    return metrics_of(
        {name: 100 * by_id[category_ids[name]].mean(axis=0) for name in count_boxes(frames)}
    )
