import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detector.data.coco_form import coco_document
from detector.data.dataset import Box, Frame
from detector.metrics.coco import evaluate, outcomes_in
from detector.metrics.matches import Matches
from detector.metrics.presence import choose_confidence, figures_at, level_for
from detector.metrics.reference import pycocotools_metrics

IDS = {"food": 0, "tea": 5, "absent": 9}


def frame(number, boxes):
    return Frame(number, f"{number}.jpg", 200, 200, str(number), 1.0, tuple(boxes))


def found(number, name, bbox, score):
    return {"image_id": number, "category_id": IDS[name], "bbox": list(bbox), "score": score}


def random_split(seed):
    random = np.random.default_rng(seed)
    frames, results = [], []
    for number in random.permutation(12).tolist():
        names = random.choice(["food", "tea"], random.integers(0, 5)).tolist()
        boxes = [Box(n, *random.uniform(10, 90, 4).tolist(), random.random() < 0.15) for n in names]
        frames.append(frame(number, boxes))
        for box in boxes * 2:
            bbox = np.abs(box[1:5] + random.normal(0, 5, 4)).tolist()
            name = box.name if random.random() < 0.8 else "absent"
            results.append(found(number, name, bbox, random.random()))
    return frames, results


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_figures_are_those_of_pycocotools_as_it_ships(seed):
    frames, results = random_split(seed)
    truth = COCO()
    truth.dataset = coco_document(frames, IDS)
    truth.createIndex()
    metrics = evaluate(frames, IDS, results).metrics

    def stats(*category_ids):
        judge = COCOeval(truth, truth.loadRes(results), "bbox")
        judge.params.catIds = list(category_ids)
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
        return 100 * judge.stats

    assert [metrics["ap"], metrics["ap50"], metrics["ap75"]] == pytest.approx(stats(0, 5, 9)[:3])
    assert metrics["per_class"] == pytest.approx({"food": stats(0)[0], "tea": stats(5)[0]})
    theirs = pycocotools_metrics(frames, IDS, results)
    assert theirs.pop("per_class") == pytest.approx(metrics.pop("per_class"))
    assert theirs == pytest.approx(metrics)


def test_pycocotools_scores_a_model_that_finds_nothing():
    assert pycocotools_metrics(random_split(0)[0], IDS, [])["ap"] == 0


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_ties_and_crowds_are_settled_as_pycocotools_settles_them(seed):
    """On a coarse grid, many overlaps and scores are equal, or lie just at a threshold."""
    random = np.random.default_rng(seed)

    def sides():
        return (random.integers([0, 0, 2, 2], [3, 3, 6, 6]) * 10.0).tolist()

    frames = [
        frame(n, [Box("food", *sides(), crowd=k > 0 and random.random() < 0.2) for k in range(9)])
        for n in (7, 2, 5)
    ]
    ids = random.choice([7, 2, 5], 50).tolist()
    results = [found(n, "food", sides(), random.integers(1, 5) / 5) for n in ids]
    truth = COCO()
    truth.dataset = coco_document(frames, IDS)
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes([dict(result) for result in results]), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    assert evaluate(frames, IDS, results).metrics["ap"] == pytest.approx(
        100 * judge.stats[0], abs=1e-9
    )


def test_a_thousand_boxes_found_perfectly_score_100():
    boxes = [Box("food", 5 * (n % 40), 5 * (n // 40), 4, 4) for n in range(1000)]
    results = [found(1, "food", box[1:5], 0.9) for box in boxes]
    assert evaluate([frame(1, boxes)], IDS, results).metrics["ap"] == pytest.approx(100)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_frame_drawn_twice_counts_twice(seed):
    frames, results = random_split(seed)
    weights = np.random.default_rng(seed).multinomial(12, np.full(12, 1 / 12)).astype(np.int32)
    drawn = [frame for frame, weight in zip(frames, weights, strict=True) for _ in range(weight)]
    copies = [frame._replace(id=number) for number, frame in enumerate(drawn)]
    copied = [
        r | {"image_id": n} for n, f in enumerate(drawn) for r in results if r["image_id"] == f.id
    ]
    matches = Matches.from_bytes(evaluate(frames, IDS, results).matches.to_bytes())
    assert matches.ap(weights[None])[0] == pytest.approx(
        evaluate(copies, IDS, copied).metrics["ap"]
    )


def test_misses_and_false_finds_are_told_box_by_box():
    tea = Box("tea", 0, 0, 9, 9)
    food = Box("food", 50, 0, 9, 9)
    crowd = Box("food", 0, 50, 40, 40, True)
    results = [
        found(1, "food", sides, 0.5) for sides in (food[1:5], food[1:5], tea[1:5], (5, 55, 9, 9))
    ]
    assert outcomes_in(frame(1, [tea, food, crowd]), IDS, results) == (
        ["missed", "right", "ignored"],
        ["right", "false", "false", "ignored"],
    )


def test_no_detections_give_ap_0():
    frames, _ = random_split(0)
    metrics, matches = evaluate(frames, IDS, [])
    assert metrics == {"ap": 0, "ap50": 0, "ap75": 0, "per_class": {"food": 0, "tea": 0}}
    assert matches.ap(np.ones((1, 12), np.int32)) == [0]
    assert figures_at(frames, matches, "frame", 0.5) == {"precision": 0, "recall": 0, "f1": 0}


def test_the_confidence_has_the_best_f1_at_the_level_that_can_be_measured():
    plate = Box("food", 0, 0, 50, 50)
    frames = [frame(1, [plate]), frame(2, [plate]), frame(3, []), frame(4, [plate])]
    # Frame 2 is rightly called food, but for a box in the wrong place.
    results = [
        found(1, "food", plate[1:5], 0.9),
        found(2, "food", (99, 99, 9, 9), 0.6),
        found(3, "food", plate[1:5], 0.2),
    ]
    matches = evaluate(frames, IDS, results).matches
    assert [level_for(empty) for empty in (0, 2, 29, 30)] == ["box", "box", "box", "frame"]
    assert choose_confidence(frames, matches, "frame") == pytest.approx(0.4)
    assert choose_confidence(frames, matches, "box") == pytest.approx(0.75)
    by_frame, by_box = (figures_at(frames, matches, level, 0.4) for level in ("frame", "box"))
    assert by_frame == pytest.approx({"precision": 1, "recall": 2 / 3, "f1": 0.8})
    assert by_box == pytest.approx({"precision": 0.5, "recall": 1 / 3, "f1": 0.4})


def test_a_few_empty_frames_weigh_as_much_as_many_full_ones():
    """Saying yes to all would find 40 more of 300, and call every empty frame food."""
    plate = Box("food", 0, 0, 50, 50)
    frames = [frame(n, [plate] * (n < 300)) for n in range(330)]
    scores = [0.9] * 260 + [0.1] * 40 + [0.15] * 30
    results = [found(n, "food", plate[1:5], score) for n, score in enumerate(scores)]
    assert choose_confidence(frames, evaluate(frames, IDS, results).matches, "frame") > 0.15
