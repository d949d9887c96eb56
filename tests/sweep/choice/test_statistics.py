import numpy as np
import pytest
from scipy.stats import multivariate_t, t

from sweep.choice.statistics import Noise, Variance, dunnett_bound, selection_allowance


@pytest.mark.parametrize("degrees", [2, 4, 10, 200])
def test_dunnetts_bound_is_scipys(degrees):
    assert dunnett_bound(1, degrees, 0.04) == pytest.approx(t.ppf(0.96, degrees), rel=0.003)
    four = multivariate_t(shape=(np.eye(4) + 1) / 2, df=degrees, seed=0)
    assert four.cdf(np.full(4, dunnett_bound(4, degrees, 0.04))) == pytest.approx(0.96, abs=0.002)


def test_with_one_source_of_noise_the_interval_is_a_plain_t_interval():
    of_seeds = Noise(
        frames=0, frames_by_seed=0, frame_degrees=99, training_variance=Variance(1, 0, 10)
    )
    of_frames = Noise(
        frames=4, frames_by_seed=0, frame_degrees=7, training_variance=Variance(0, 0, 10)
    )
    assert of_seeds.half_width(2) == pytest.approx(t.ppf(0.975, 10))
    assert of_frames.half_width(2) == of_frames.half_width(50) == pytest.approx(2 * t.ppf(0.975, 7))


def test_the_more_candidates_the_more_is_allowed_for_picking_the_best():
    alone, of_four, of_eight = (selection_allowance(1, 20, *k) for k in [(1, 1), (4, 1), (4, 2)])
    assert 0 == alone < of_four < of_eight
