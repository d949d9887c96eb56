"""AP and its bootstrap on many frames and classes, against pycocotools."""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import python, show
from detector.data.dataset import Box, Frame
from detector.detection import CocoResult, Detection
from detector.metrics.coco import evaluate
from detector.metrics.reference import pycocotools_metrics

_FRAMES, _CLASSES, _BOXES, _DETECTIONS = 10_000, 500, 4, 20
_IDS = {str(number): number for number in range(_CLASSES)}
_AS_MAIN = """
import runpy, sys
sys.path.append(sys.argv.pop(1))
runpy.run_module("benchmarks.evaluation", run_name="__main__")
"""


def run(folder: Path) -> None:
    sides = []
    for side in ("pycocotools", "ours"):
        peak_mb = python("-c", _AS_MAIN, Path(__file__).parents[1], side, folder=folder).peak_mb
        sides.append((*map(float, (folder / side).read_text().split()), peak_mb))
    (their_ap, theirs, their_mb), (ap, ours, bootstrap, our_mb) = sides
    assert abs(ap - their_ap) < 1e-9
    show(f"AP {ap:.2f} on {_FRAMES:,} frames of {_CLASSES} classes", theirs, ours)
    show("peak memory, ours with the bootstrap", their_mb, our_mb, "MB")
    print(f"1,000 resamples take {bootstrap:.2f} s")


def _synthetic_split() -> tuple[list[Frame], list[CocoResult]]:
    random, frames, results = np.random.default_rng(0), [], []
    for number in range(_FRAMES):
        names, sides = random.integers(_CLASSES, size=_BOXES), random.uniform(40, 300, (_BOXES, 4))
        boxes = tuple(Box(str(n), *s) for n, s in zip(names, sides.tolist(), strict=True))
        frames.append(Frame(number, "", 640, 640, "", 0, boxes))
        for box in boxes * (_DETECTIONS // _BOXES):
            name = box.name if random.random() < 0.4 else str(random.integers(_CLASSES))
            bbox = tuple((box[1:5] + random.uniform(-15, 15, 4)).tolist())
            results.append(Detection(name, random.random(), bbox).as_coco(number, _IDS))
    return frames, results


def _pycocotools(frames: list[Frame], results: list[CocoResult]) -> list[float]:
    began = time.perf_counter()
    return [pycocotools_metrics(frames, _IDS, results)["ap"], time.perf_counter() - began]


def _ours(frames: list[Frame], results: list[CocoResult]) -> list[float]:
    weights = np.random.default_rng(0).poisson(size=(1000, _FRAMES)).astype(np.int32)
    began = time.perf_counter()
    metrics, matches = evaluate(frames, _IDS, results)
    scored = time.perf_counter()
    matches.ap(weights)
    return [metrics["ap"], scored - began, time.perf_counter() - scored]


if __name__ == "__main__":
    figures = (_ours if sys.argv[1] == "ours" else _pycocotools)(*_synthetic_split())
    Path(sys.argv[1]).write_text(" ".join(map(str, figures)))
