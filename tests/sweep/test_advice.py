import pytest

from sweep.choice.advice import Evidence, advise
from sweep.options import Sweep
from tests.support.plans import dataset_scoring, judged, plan_for

TWENTY = dataset_scoring(range(1, 21))


def advice_for(gain, *, grid="0,5", seeds="auto", base=30, leaked=0, astray=()):
    def ap_of(arm, seed):
        return base and base + seed + gain * (arm.role == "candidate")

    _, verdict, trials = judged(ap_of, plan_for(TWENTY, grid, seeds=seeds))
    sweep = Sweep(data="my frames", grid=grid, seeds=seeds)
    return advise(
        Evidence(verdict, trials, TWENTY, leaked, "a small model", astray), sweep, "quick"
    )


@pytest.mark.parametrize(
    ("gain", "action", "bt", "words"),
    [
        (20, "drop", 5, "Drop the blurriest 4 of 20 training frames"),
        (1, "keep_all", 0, "made no clear difference"),
        (-20, "keep_all", 0, "less accurate by 20.0 points"),
    ],
)
def test_only_a_proven_gain_drops_frames(gain, action, bt, words):
    advice = advice_for(gain)
    assert (advice.action, advice.bt) == (action, bt)
    assert words in advice.sentence
    assert "This holds for a small model." in advice.sentence
    assert (advice.next is None) == (gain != 1)


def test_a_laplacian_that_follows_something_else_suggests_motion():
    advice = advice_for(1, astray=["brightness"])
    assert "also follows brightness" in advice.sentence
    assert "--grid 0%:40%:10% --measure laplacian motion" in advice.next


@pytest.mark.parametrize(
    ("case", "action", "flags"),
    [
        ({}, "keep_all", "--grid 0,5 --preset quick --fresh-seeds 6"),
        ({"seeds": 2}, "keep_all", "--grid 0,5 --preset quick --seeds 4"),
        ({"seeds": 1}, "undecided", "--grid 0,5 --preset quick"),
        ({"grid": "5,10"}, "undecided", "--grid 0,5,10 --preset quick"),
        ({"grid": "0,1"}, "undecided", "--grid 0%:40%:10% --preset quick"),
        ({"base": 0}, "undecided", "--grid 0,5 --preset quick --steps 620"),
        ({"leaked": 12}, "keep_all", "--grid 0,5 --preset quick --resplit"),
    ],
)
def test_the_next_command_supplies_what_the_sweep_lacked(case, action, flags):
    advice = advice_for(1, **case)
    assert (advice.action, advice.bt) == (action, 0)
    assert advice.next == f"blursweep run --data 'my frames' {flags}"
    assert ("12 of the 20 validation frames" in advice.sentence) == ("leaked" in case)
