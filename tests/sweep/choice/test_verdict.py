from dataclasses import replace
from functools import partial

import pytest

from sweep.choice.winner import choose_saved
from sweep.options import Sweep
from sweep.plan import make_plan
from tests.support.plans import dataset_scoring, judged, only, plan_for

FRAMES = dataset_scoring(range(1, 301))
VAL, TRAIN = FRAMES.splits["val"], FRAMES.splits["train"]
about = partial(pytest.approx, abs=0.7)


def gaining(points):
    return lambda arm, seed: 30 + seed % 2 + points * (arm.role == "candidate")


def screening(val=VAL, train=TRAIN, **design):
    dataset = replace(FRAMES, splits={"train": tuple(train), "val": tuple(val)})
    return plan_for(dataset, "0,50", **{"seeds": "auto"} | design)


def test_the_mean_wins_a_tie_goes_lower_and_the_control_does_not_compete():
    def ap_of(arm, seed):
        return (
            50 if arm.kind == "control" else {0: [30, 10], 5: [21, 21], 10: [21, 21]}[arm.bt][seed]
        )

    winner, verdict, _ = judged(ap_of, plan_for(FRAMES, "0,5,10", seeds=2, control=True))
    assert (winner.bt, winner.seed, winner.arm) == (5, 0, "filtered")
    assert (verdict.finding, verdict.gain) == ("no_clear_effect", about(1))
    assert verdict.over_control.gain == about(-29)


def test_a_candidate_that_keeps_every_frame_is_judged_like_any_other():
    baseline = plan_for(FRAMES, "0").trials[0].arm
    changed = tuple(frame._replace(digest=f"{frame.digest}'") for frame in TRAIN)
    remedy = replace(baseline, kind="restored", role="candidate", frames=changed)
    plan = make_plan(FRAMES, [baseline, remedy], only(FRAMES), Sweep(seeds=3))
    winner, verdict, _ = judged(gaining(60), plan)
    assert (winner.train_images, verdict.finding, verdict.gain) == (300, "helps", about(60))


def test_a_tie_goes_to_the_baseline_and_a_remedy_has_no_control():
    whole, control = (trial.arm for trial in plan_for(FRAMES, "0", control=True).trials)
    remedy = replace(whole, kind="augmented", role="candidate", shake=0.02)
    plan = make_plan(FRAMES, [remedy, whole, control], only(FRAMES), Sweep())
    winner, verdict, trials = judged(gaining(0), plan)
    assert (winner.arm, verdict.arm, verdict.over_control) == ("filtered", "augmented", None)
    assert len(trials) == 3 + 2 * 3


@pytest.mark.parametrize(
    ("grid", "seeds", "lacks"),
    [("0,5", 1, "seeds"), ("5,10", 3, "unfiltered"), ("0,1", 3, "filtering")],
)
def test_what_is_untested(grid, seeds, lacks):
    _, verdict, _ = judged(gaining(5), plan_for(FRAMES, grid, seeds=seeds))
    assert (verdict.finding, verdict.interval, verdict.lacks) == ("untested", None, lacks)


def test_a_stopped_threshold_never_wins_but_widens_the_interval():
    def ap_of(arm, seed):
        return (99 if seed else None) if arm.bt > 5 else 20 + arm.bt + seed

    winner, with_stopped, _ = judged(ap_of, plan_for(FRAMES, "0,5,10,15,18", seeds=3))
    _, without, _ = judged(ap_of, plan_for(FRAMES, "0,5", seeds=3))
    assert (winner.bt, with_stopped.gain) == (5, about(5))
    assert with_stopped.interval[0] < without.interval[0]


@pytest.mark.parametrize(
    ("val", "lacks"),
    [
        ([frame._replace(unit=str(frame.id % 4)) for frame in VAL], "validation"),
        ([frame._replace(unit=str(min(frame.id, 5))) for frame in VAL[:60]], "validation"),
        (VAL[:14], "boxes"),
    ],
    ids=["four scenes", "nearly all one scene", "few boxes"],
)
def test_folds_make_up_for_a_validation_split_that_is_too_small(val, lacks):
    assert judged(gaining(30), screening(val, folds="off"))[1].lacks == lacks
    verdict = judged(gaining(30), screening(val))[1]
    assert (verdict.finding, verdict.frames) == ("helps", len(val) + 300)


def test_detectors_that_learn_nothing_give_no_verdict():
    assert judged(lambda arm, seed: 0, screening())[1].lacks == "learning"


@pytest.mark.parametrize("folds", ["auto", "off"])
@pytest.mark.parametrize("empty", [200, 400, 2000])
def test_an_empty_video_changes_nothing(empty, folds):
    video = [VAL[0]._replace(id=1000 + n, name=str(n), boxes=(), unit="e") for n in range(empty)]
    without, verdict = (
        judged(gaining(20), screening([*VAL[:100], *more], folds=folds))[1] for more in ([], video)
    )
    assert (verdict.finding, verdict.gain) == ("helps", pytest.approx(without.gain))
    assert verdict.interval == pytest.approx(without.interval, abs=0.5)


def test_luck_on_frames_that_differs_by_seed_is_not_blamed_on_too_few_frames():
    assert judged(gaining(0), screening())[1].from_validation < 0.2


def test_validation_decides_where_the_folds_disagree_far_beyond_chance():
    """As when only training frames have wrong labels, and the baseline learns their pattern."""
    verdict = judged(gaining(20), screening(), ap_on_folds=gaining(-15))[1]
    assert (verdict.finding, verdict.gain, verdict.frames) == ("helps", about(20), 300)
    assert verdict.folds.overruled and verdict.folds.on_folds == about(-15)
    assert not judged(gaining(20), screening(), ap_on_folds=gaining(16))[1].folds.overruled


def test_a_validation_frame_counts_only_for_models_that_did_not_train_on_its_unit():
    val, train = ([f._replace(unit=str(f.id % 30)) for f in frames] for frames in (VAL, TRAIN))
    half = [frame for frame in train if frame.id % 2]
    assert judged(gaining(20), screening(val, train, folds="off"))[1].lacks == "validation"
    assert judged(gaining(20), screening(val, half, folds="off"))[1].frames == 150
    verdict = judged(gaining(20), screening(val, train))[1]
    assert (verdict.finding, verdict.units, verdict.folds.on_validation) == ("helps", 30, None)


def test_a_lucky_screening_neither_counts_in_the_gain_nor_wins():
    def ap_of(arm, seed):
        return {0: [20, 30, 31, 29], 5: [33], 10: [34, 22, 23, 21]}[arm.bt][seed]

    winner, verdict, trials = judged(ap_of, plan_for(FRAMES, "0,5,10", seeds="auto"))
    assert (winner.bt, verdict.bt, verdict.gain, len(trials)) == (0, 10, about(-8), 9)
    assert verdict.baseline_ap == pytest.approx(30, abs=1)


def test_the_leaders_control_gets_fresh_seeds_too():
    plan = plan_for(FRAMES, "0,5,10", seeds="auto", control=True)
    _, verdict, trials = judged(lambda a, seed: 20 + seed + a.bt * (a.kind != "control"), plan)
    fresh = {(trial.bt, trial.arm) for trial in trials if trial.fresh}
    assert fresh == {(0, "filtered"), (10, "filtered"), (10, "control")}
    assert (verdict.gain, verdict.over_control.gain) == (about(10), about(10))


@pytest.mark.parametrize(("gain", "seeds", "saved"), [(1, "auto", 0), (20, "auto", 50), (1, 1, 50)])
def test_the_winner_is_saved_unless_a_tested_verdict_goes_against_it(gain, seeds, saved):
    winner, verdict, trials = judged(gaining(gain), screening(seeds=seeds))
    assert (winner.bt, choose_saved(trials, verdict).first.bt) == (50, saved)
