from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_t, t

from detector.metrics.coco import evaluate
from detector.recipe import PRESETS
from sweep.choice.statistics import (
    Variance,
    dunnett_bound,
    estimate,
    resampling_weights,
    seed_variance,
    validation_variance,
)
from sweep.choice.verdict import finding_of, judge
from sweep.choice.winner import choose_winner
from sweep.plan import make_plan
from sweep.trials.results import cells_of, trial_result
from tests.support.plans import BOX, dataset_scoring, only, plan_for


def simulate(effects, validation_noise, runs=2000):
    """Five thresholds and three seeds, with 1 AP of seed noise. The first is unfiltered."""
    random = np.random.default_rng(0)
    findings, covered = Counter(), 0
    for _ in range(runs):
        on_this_split = effects + random.normal(0, validation_noise, 5)
        aps = on_this_split[:, None] + random.normal(0, 1, (5, 3))
        best = 1 + aps[1:].mean(axis=1).argmax()
        resampled = random.normal(0, validation_noise * 2**0.5, 300)
        _, low, high = estimate(
            aps[best].mean() - aps[0].mean(),
            seeds=3,
            between_seeds=seed_variance(aps),
            validation=validation_variance(resampled, 300),
            best_of=4,
        )
        findings[finding_of(low, high)] += 1 / runs
        covered += (low <= effects[best] <= high) / runs
    print(effects, validation_noise, dict(findings), covered)
    return findings, covered


@pytest.mark.parametrize("validation_noise", [0, 1])
def test_with_no_true_effect_helps_is_rare(validation_noise):
    findings, covered = simulate(np.zeros(5), validation_noise)
    assert findings["helps"] <= 0.05
    assert covered >= 0.95


def test_the_papers_effect_is_found():
    findings, covered = simulate(np.array([0, 0, 6, 0, 0]), 1)
    assert findings["helps"] >= 0.9
    assert covered >= 0.95


def test_a_real_loss_hurts():
    assert simulate(np.array([0, -8, -8, -8, -8]), 1, runs=200)[0]["hurts"] > 0.9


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


def verdict_for(ap_of, plan):
    """`ap_of` takes an arm and a seed. None is a stopped trial."""
    frames = plan.dataset.splits["val"]
    hits = [
        {"image_id": f.id, "category_id": 1, "bbox": list(BOX[1:5]), "score": 1} for f in frames
    ]
    matches = evaluate(frames, {"food": 1}, hits).matches
    aps = {key: ap_of(trial.arm, trial.training.seed) for key, trial in plan.trainings.items()}
    cells = cells_of(
        trial_result(
            trial,
            training=trial.key,
            val=None if aps[trial.key] is None else {"ap": aps[trial.key]},
        )
        for trial in plan.trials
    )
    return choose_winner(cells).first, judge(cells, frames, lambda key: matches)


def test_the_mean_wins_a_tie_goes_lower_and_the_control_does_not_compete():
    def ap_of(arm, seed):
        return (
            50 if arm.kind == "control" else {0: [30, 10], 5: [21, 21], 10: [20, 22]}[arm.bt][seed]
        )

    winner, verdict = verdict_for(ap_of, plan_for(TWENTY, "0,5,10", seeds=2, control=True))
    assert (winner.bt, winner.seed, winner.arm) == (5, 0, "filtered")
    assert (verdict.finding, verdict.gain) == ("no_clear_effect", 1)
    assert verdict.over_control.gain == -29


def test_a_candidate_that_keeps_every_frame_is_judged_like_any_other():
    baseline = plan_for(TWENTY, "0").trials[0].arm
    changed = tuple(frame._replace(digest=f"{frame.digest}'") for frame in TWENTY.splits["train"])
    remedy = replace(baseline, role="candidate", measure="none", training_set=lambda seed: changed)
    plan = make_plan(TWENTY, [baseline, remedy], only(PRESETS["paper"]), seeds=3)
    winner, verdict = verdict_for(lambda arm, seed: (90 if arm is remedy else 20) + seed, plan)
    assert (winner.train_images, verdict.finding, verdict.gain) == (20, "helps", 70)


@pytest.mark.parametrize(
    ("grid", "seeds", "lacks"),
    [("0,5", 1, "seeds"), ("5,10", 3, "unfiltered"), ("0,1", 3, "filtering")],
)
def test_what_is_untested(grid, seeds, lacks):
    _, verdict = verdict_for(lambda arm, seed: arm.bt + seed, plan_for(TWENTY, grid, seeds=seeds))
    assert (verdict.finding, verdict.interval, verdict.lacks) == ("untested", None, lacks)


def test_a_stopped_threshold_never_wins_but_widens_the_interval():
    def ap_of(arm, seed):
        return (99 if seed else None) if arm.bt > 5 else arm.bt + seed

    winner, with_stopped = verdict_for(ap_of, plan_for(TWENTY, "0,5,10,15,18", seeds=3))
    _, without = verdict_for(ap_of, plan_for(TWENTY, "0,5", seeds=3))
    assert (winner.bt, with_stopped.gain) == (5, 5)
    assert with_stopped.interval[0] < without.interval[0]
