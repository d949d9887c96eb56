import shlex
from functools import partial

import pytest

from blur.support.command import Command
from detector.recipe import PRESETS
from sweep.choice.advice import Evidence, advise
from sweep.choice.next_sweep import propose_next
from sweep.options import RecipeFlags, Sweep
from sweep.scores.survey import Surveyed
from tests.support.plans import dataset_scoring, judged, plan_for


def advice_for(
    gain, *, base=30, spread=4, lowest=1, leaked=0, others=(), on_folds=None, blurry=None, **flags
):
    def ap_of(arm, seed, gain=gain):
        return base and base + (gain + spread * (seed % 3 - 1)) * (arm.role == "candidate")

    sweep, dataset = Sweep(data="my frames", **{"grid": "0,5"} | flags), frames_from(lowest)
    design = {name: getattr(sweep, name) for name in ("seeds", "fresh_seeds", "margin")}
    recipe = PRESETS["quick"].changed(steps=sweep.recipe.steps or PRESETS["quick"].steps)
    _, verdict, trials = judged(
        ap_of,
        plan := plan_for(dataset, sweep.grid, recipe, **design),
        on_folds and partial(ap_of, gain=on_folds),
    )
    survey = blurry and Surveyed(300, blurry, 0, "Some are blurry.")
    evidence = Evidence(verdict, trials, dataset, leaked, "a small model", others, survey)
    return advise(evidence, *propose_next(evidence, sweep, plan.trainer, lowest, lambda n: 60 * n))


def frames_from(lowest):
    return dataset_scoring(range(lowest, lowest + 300))


@pytest.mark.parametrize(
    ("gain", "spread", "action", "bt", "headline"),
    [
        (20, 1, "drop", 5, "Drop the blurriest 4 of 300 training frames: those with a blur score"),
        (0, 4, "keep_all", 0, "This sweep could not tell whether dropping helps,"),
        (0, 0, "keep_all", 0, "Keep all of your frames: dropping gains at most 1."),
        (-20, 1, "keep_all", 0, "Keep all of your frames: dropping does harm."),
    ],
)
def test_each_answer_has_its_own_headline_and_the_baselines_ap(gain, spread, action, bt, headline):
    advice = advice_for(gain, spread=spread)
    assert (advice.action, advice.bt) == (action, bt)
    assert advice.headline.startswith(headline)
    assert "where keeping every frame scores 30." in advice.sentence
    assert "This holds for a small model." in advice.sentence
    assert "More labelled frames" not in advice.sentence
    assert (advice.next is None) == (advice.outlook is None) == ("could not" not in headline)


def test_the_advice_says_why_validation_overrules_the_folds():
    advice = advice_for(20, spread=1, on_folds=-20)
    assert advice.action == "drop"
    assert "validation alone decides" in advice.sentence


@pytest.mark.parametrize(("blurry", "is_said"), [(0.003, True), (0.01, False)])
def test_a_gain_from_dropping_sharp_frames_is_not_put_down_to_blur(blurry, is_said):
    advice = advice_for(20, spread=1, blurry=blurry)
    assert "the blurriest 4 of 300" in advice.headline
    assert ("the gain may have another cause" in advice.sentence) == is_said


def test_a_laplacian_that_follows_something_else_suggests_motion():
    advice = advice_for(1, others=["brightness"])
    assert "also follows brightness" in advice.sentence
    assert advice.next.endswith("--grid 0%:40%:10% --preset quick --measure laplacian motion")
    proven = advice_for(20, spread=1, others=["brightness"])
    assert "the blurriest 4 of 300" in proven.headline
    assert "--grid 0%:40%:10%,1.3% " in proven.next


def test_more_seeds_come_with_their_cost_and_narrow_the_interval_as_forecast():
    first = advice_for(0)
    repeats = int(first.next.partition("--fresh-seeds ")[2])
    assert first.outlook.trainings == 2 * (repeats - 3) == first.outlook.seconds / 60
    (line,) = advice_for(0, fresh_seeds=repeats).tried
    low, high = map(float, line.rstrip(".").partition("between ")[2].split(" and "))
    assert (high - low) / 2 == pytest.approx(first.outlook.half_width, rel=0.35)


@pytest.mark.parametrize(
    ("case", "action", "flags"),
    [
        ({"seeds": 1}, "undecided", "--grid 0,5 --preset quick"),
        ({"grid": "5,10"}, "undecided", "--grid 0,5,10 --preset quick"),
        ({"grid": "0,5", "lowest": -9}, "undecided", "--grid 0%:40%:10% --preset quick"),
        ({"grid": "0,1"}, "undecided", "--grid 0%:40%:10% --preset quick"),
        ({"leaked": 120}, "keep_all", "--grid 0,5 --preset quick --resplit"),
    ],
)
def test_the_next_command_supplies_what_the_sweep_lacked(case, action, flags):
    advice = advice_for(1, **case)
    assert (advice.action, advice.bt) == (action, 0)
    assert advice.next == f"blursweep run --data 'my frames' {flags}"
    assert ("120 of the 300 validation frames" in advice.sentence) == ("leaked" in case)


@pytest.mark.parametrize(
    "case",
    [
        {"lowest": -9, "seeds": 1},
        {"base": 0, "recipe": RecipeFlags(steps=5)},
        {"seeds": 2},
    ],
)
def test_following_next_comes_to_an_end(case):
    commands, sweeps, advice = [], [], advice_for(0, **case)
    while advice.next:
        assert advice.next not in commands and len(commands) < 8
        commands.append(advice.next)
        Command(Sweep, sweeps.append, "")(shlex.split(advice.next)[2:])
        sweep = sweeps.pop()
        case |= {name: getattr(sweep, name) for name in ("grid", "seeds", "fresh_seeds", "recipe")}
        advice = advice_for(0, **case)
    assert commands
    assert not advice.outlook or "More training will not help" in advice.outlook.sentence
