from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.calibration import WORLDS
from benchmarks.worlds import Detectors
from detector.data.dataset import Box, count_boxes
from sweep.choice.judging import judge
from sweep.choice.rounds import run_rounds
from sweep.options import Sweep
from sweep.plan import distinct
from tests.support.plans import dataset_scoring, judged, plan_for

FRAMES = dataset_scoring(range(1, 301))


def fresh(trials):
    return [(trial.bt, trial.seed, trial.fold) for trial in trials if trial.fresh]


def test_five_thresholds_take_eleven_trainings():
    plan = plan_for(FRAMES, Sweep().grid, seeds="auto")
    *_, trials = judged(lambda arm, seed: 50 if len(arm.frames) == 240 else 30, plan)
    assert len({trial.training for trial in trials}) == 11
    assert fresh(trials) == [(bt, seed, seed - 1) for bt in (0, 61) for seed in (1, 2, 3)]
    assert {trial.steps for trial in trials} == {plan.trials[0].training.steps}


@pytest.mark.parametrize("grid", ["0", "0,0.5", "5,10"])
def test_with_no_baseline_or_no_candidate_there_are_no_fresh_seeds(grid):
    assert fresh(judged(lambda arm, seed: 30, plan_for(FRAMES, grid, seeds="auto"))[2]) == []


@pytest.mark.parametrize(("gain", "margin", "repeats"), [(20, 2, 3), (0, 10, 3), (0, 0, 10)])
def test_rounds_stop_once_the_answer_is_settled(gain, margin, repeats):
    plan = plan_for(FRAMES, "0,50", seeds="auto", fresh_seeds=10, margin=margin)
    _, verdict, trials = judged(lambda arm, seed: 30 + gain * (arm.role == "candidate"), plan)
    assert (verdict.repeats, verdict.settled) == (repeats, repeats == 3)
    assert len(fresh(trials)) == 2 * repeats


@pytest.mark.parametrize("number", range(3))
def test_part_of_a_round_is_a_new_look_at_the_frames_too(number):
    """The scenes cause nearly all of the noise here, so stricter seeds alone would not show."""
    detectors = Detectors(WORLDS["100 scenes"]).anew(number)

    def width(seeds):
        plan = replace(detectors.plan, fresh_seeds=range(1, 1 + seeds))
        trials = run_rounds(plan, detectors.train, detectors.matches_of)
        low, high = judge(plan, trials, detectors.matches_of).interval
        return high - low

    assert width(5) > 1.25 * width(6)


def test_without_folds_fresh_seeds_are_those_of_a_sweep_with_several_seeds():
    plan = plan_for(FRAMES, "0,50", seeds="auto", folds="off")
    _, verdict, trials = judged(lambda arm, seed: 30 + seed, plan)
    assert (verdict.frames, verdict.folds) == (300, None)
    assert {t.training for t in trials} == {t.key for t in plan_for(FRAMES, "0,50", seeds=4).trials}


@given(st.lists(st.tuples(st.integers(1, 6), st.sampled_from("aab ")), min_size=30, max_size=60))
def test_each_unit_is_held_out_once_and_never_trained_on_then(units):
    kinds = [(str(unit), name) for unit, (size, name) in enumerate(units) for _ in range(size)]
    dataset = dataset_scoring(n % 10 for n in range(len(kinds)))
    train = tuple(
        frame._replace(unit=unit, boxes=(Box(name, 1, 1, 5, 5),) * (name != " "))
        for frame, (unit, name) in zip(dataset.splits["train"], kinds, strict=True)
    )
    if count_boxes(train).total() < 40:
        return
    dataset = replace(dataset, splits=dataset.splits | {"train": train})
    plan = plan_for(dataset, "0,2", seeds="auto", control=True)
    assert sorted(n for fold in plan.folds for n in fold.ids) == list(range(len(train)))
    for seed in plan.fresh_seeds:
        trials = [plan.trial_of(first.identity, seed) for first in plan.trials]
        for trial in trials:
            scored = {frame.unit_name for frame in trial.scored.frames}
            assert scored.isdisjoint(frame.unit_name for frame in trial.training.frames)
        _, _, cut, control = (len(trial.training.frames) for trial in trials)
        assert cut == control and len(distinct(trials)) == 3


def test_one_video_that_is_most_of_training_gives_no_folds():
    train = tuple(f._replace(unit="a" if f.id < 200 else None) for f in FRAMES.splits["train"])
    dataset = replace(FRAMES, splits=FRAMES.splits | {"train": train})
    assert plan_for(dataset, "0,50", seeds="auto").folds == []
