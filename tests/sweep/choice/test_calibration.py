"""Short runs of the calibration benchmark, whose sweeps go through the real rounds."""

import pytest
from scipy.stats import binom

from benchmarks.calibration import WORLDS, simulate
from benchmarks.worlds import World

SWEEPS = 150
NO_EFFECT = [
    "photos, with 3 points of luck",
    "photos and an empty video of 2,000",
    "20 scenes and 500 empty frames",
    "100 uneven scenes",
]


@pytest.mark.slow
def test_with_no_true_effect_helps_is_rare_and_the_interval_holds():
    """Sweeps that are right 95% of the time pass 99 times in 100. At 89% they fail as surely."""
    figures, count = [simulate(WORLDS[name], SWEEPS) for name in NO_EFFECT], SWEEPS * len(NO_EFFECT)
    most = binom.ppf(0.99, count, 0.05)
    assert binom.cdf(most, count, 0.11) < 0.01
    assert sum(each.helps for each in figures) * SWEEPS <= most
    assert sum(1 - each.covered for each in figures) * SWEEPS <= most


def test_folds_find_the_papers_effect_where_validation_alone_cannot():
    with_folds = simulate(WORLDS["the paper's effect, 100 scenes"], 40)
    without = simulate(WORLDS["the same, with --folds off"], 40)
    assert with_folds.helps >= 0.3 > without.helps
    assert with_folds.half_width < without.half_width / 2


def test_a_real_loss_hurts():
    assert simulate(World((0, -20, -20), val=(200, 1), train=(300, 1)), 5).hurts == 1
