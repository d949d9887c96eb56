from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_t, t

from benchmarks.calibration import NO_EFFECT, PAPERS_EFFECT, World, simulate
from detector.recipe import PRESETS
from sweep.choice.statistics import Variance, dunnett_bound, estimate, resampling_weights
from sweep.options import Sweep
from sweep.plan import make_plan
from tests.support.plans import dataset_scoring, judged, only, plan_for


@pytest.mark.parametrize(
    "world", [World(NO_EFFECT, 100), World(NO_EFFECT, 240, 12)], ids=["frames", "scenes"]
)
def test_with_no_true_effect_helps_is_rare(world):
    """A short run of the calibration benchmark. Its bounds allow for two standard errors."""
    shares = simulate(world, 60)
    assert shares["helps"] <= 0.11
    assert shares["covered"] >= 0.88


def test_the_papers_effect_is_found_and_a_real_loss_hurts():
    assert simulate(World(PAPERS_EFFECT), 20)["helps"] >= 0.7
    assert simulate(World((0, -20, -20, -20, -20), 200), 5)["hurts"] == 1


@pytest.mark.parametrize("degrees", [2, 4, 10, 200])
def test_dunnetts_bound_is_scipys(degrees):
    assert dunnett_bound(1, degrees, 0.04) == pytest.approx(t.ppf(0.96, degrees), rel=0.003)
    four = multivariate_t(shape=(np.eye(4) + 1) / 2, df=degrees, seed=0)
    assert four.cdf(np.full(4, dunnett_bound(4, degrees, 0.04))) == pytest.approx(0.96, abs=0.002)


def test_one_comparison_is_a_plain_t_interval_and_more_only_lower_its_lower_end():
    noise = {"seeds": 2, "between_seeds": Variance(1, 10), "validation": Variance(0, 99)}
    alone, of_four, of_eight = (
        estimate(0, **noise, best_of=k, recipes=r) for k, r in [(1, 1), (4, 1), (4, 2)]
    )
    assert (alone.low, alone.high) == pytest.approx(t.interval(0.95, 10))
    assert of_eight.low < of_four.low < alone.low
    assert of_eight.high == alone.high


def test_groups_are_drawn_whole():
    weights = resampling_weights(["a", "b", "a", "c"])
    assert (weights[:, 0] == weights[:, 2]).all()
    assert (weights[:, [0, 1, 3]].sum(axis=1) == 3).all()
    assert weights.max() == 3


TWENTY = dataset_scoring(range(1, 21))


def test_the_mean_wins_a_tie_goes_lower_and_the_control_does_not_compete():
    def ap_of(arm, seed):
        return (
            50 if arm.kind == "control" else {0: [30, 10], 5: [21, 21], 10: [20, 22]}[arm.bt][seed]
        )

    winner, verdict, _ = judged(ap_of, plan_for(TWENTY, "0,5,10", seeds=2, control=True))
    assert (winner.bt, winner.seed, winner.arm) == (5, 0, "filtered")
    assert (verdict.finding, verdict.gain) == ("no_clear_effect", 1)
    assert verdict.over_control.gain == -29


def test_a_candidate_that_keeps_every_frame_is_judged_like_any_other():
    baseline = plan_for(TWENTY, "0").trials[0].arm
    changed = tuple(frame._replace(digest=f"{frame.digest}'") for frame in TWENTY.splits["train"])
    remedy = replace(baseline, kind="restored", role="candidate", training_set=lambda seed: changed)
    plan = make_plan(TWENTY, [baseline, remedy], only(PRESETS["paper"]), Sweep(seeds=3))
    winner, verdict, _ = judged(lambda arm, seed: (90 if arm is remedy else 20) + seed, plan)
    assert (winner.train_images, verdict.finding, verdict.gain) == (20, "helps", 70)


def test_a_tie_goes_to_the_baseline_and_a_remedy_has_no_control():
    whole, control = (trial.arm for trial in plan_for(TWENTY, "0", control=True).trials)
    remedy = replace(whole, kind="augmented", role="candidate", shake=0.02)
    plan = make_plan(TWENTY, [remedy, whole, control], only(PRESETS["paper"]), Sweep())
    winner, verdict, trials = judged(lambda arm, seed: 20 + seed, plan)
    assert (winner.arm, verdict.arm, verdict.over_control) == ("filtered", "augmented", None)
    assert len(trials) == 3 + 2 * 3


@pytest.mark.parametrize(
    ("grid", "seeds", "lacks"),
    [("0,5", 1, "seeds"), ("5,10", 3, "unfiltered"), ("0,1", 3, "filtering")],
)
def test_what_is_untested(grid, seeds, lacks):
    _, verdict, _ = judged(lambda arm, seed: arm.bt + seed, plan_for(TWENTY, grid, seeds=seeds))
    assert (verdict.finding, verdict.interval, verdict.lacks) == ("untested", None, lacks)


def test_a_stopped_threshold_never_wins_but_widens_the_interval():
    def ap_of(arm, seed):
        return (99 if seed else None) if arm.bt > 5 else arm.bt + seed

    winner, with_stopped, _ = judged(ap_of, plan_for(TWENTY, "0,5,10,15,18", seeds=3))
    _, without, _ = judged(ap_of, plan_for(TWENTY, "0,5", seeds=3))
    assert (winner.bt, with_stopped.gain) == (5, 5)
    assert with_stopped.interval[0] < without.interval[0]


@pytest.mark.parametrize(
    ("val", "ap", "lacks"),
    [
        ([f._replace(unit=str(f.id % 4)) for f in TWENTY.splits["val"]], 30, "validation"),
        ([f._replace(unit=str(min(f.id, 5))) for f in TWENTY.splits["val"]], 30, "validation"),
        (TWENTY.splits["val"][:14], 30, "boxes"),
        (TWENTY.splits["val"], 0, "learning"),
    ],
    ids=["four scenes", "nearly all one scene", "few boxes", "no learning"],
)
def test_too_little_to_go_by_is_untested(val, ap, lacks):
    dataset = replace(TWENTY, splits=TWENTY.splits | {"val": tuple(val)})
    _, verdict, _ = judged(lambda arm, seed: ap * (1 + arm.bt), plan_for(dataset, "0,5", seeds=3))
    assert (verdict.finding, verdict.interval, verdict.lacks) == ("untested", None, lacks)


def test_a_lucky_screening_neither_counts_in_the_gain_nor_wins():
    def ap_of(arm, seed):
        return {0: [20, 30, 31, 29], 5: [33], 10: [34, 22, 23, 21]}[arm.bt][seed]

    winner, verdict, trials = judged(ap_of, plan_for(TWENTY, "0,5,10", seeds="auto"))
    assert (winner.bt, verdict.bt, verdict.gain, len(trials)) == (0, 10, -8, 9)


def test_the_leaders_control_gets_fresh_seeds_too():
    plan = plan_for(TWENTY, "0,5,10", seeds="auto", control=True)
    _, verdict, trials = judged(lambda a, seed: 20 + seed + a.bt * (a.kind != "control"), plan)
    fresh = {(trial.bt, trial.arm) for trial in trials if trial.seed}
    assert fresh == {(0, "filtered"), (10, "filtered"), (10, "control")}
    assert (verdict.gain, verdict.over_control.gain) == (10, 10)
