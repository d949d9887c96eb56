"""An interval for a gain in AP that covers the seeds, the validation set and the picking.

docs/method.md gives the reasoning.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr, stdtrit

RESAMPLES = 1000
# Picking the best biases a gain upwards, so the lower end gets more of the 5% and all of the
# correction. The upper end then misses so rarely that the two stay within 5% together.
_LOWER_TAIL = 0.04
_PLAIN_TAIL = 0.025
_AS_GOOD_AS_INFINITE = 1e6

Values = NDArray[np.float64]


class Variance(NamedTuple):
    value: float
    degrees: float
    """Of freedom."""


class Estimate(NamedTuple):
    gain: float
    low: float
    high: float
    from_validation: float
    """The validation set's share of the variance."""


def resampling_weights(units: Sequence[Hashable]) -> NDArray[np.int32]:
    """How often each frame is drawn in each resample, when a unit's frames are drawn together."""
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(units))}
    count = len(numbers)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return draws.astype(np.int32)[:, [numbers[unit] for unit in units]]


def effective_count(units: Sequence[Hashable]) -> float:
    """Kish's: how many units of equal size would say as much as these frames' do."""
    return len(units) ** 2 / sum(size**2 for size in Counter(units).values())


def seed_variance(arms: Sequence[Sequence[float]]) -> Variance:
    """Of one training's AP, pooled over `arms` that each hold their seeds' APs."""
    degrees = sum(len(arm) - 1 for arm in arms)
    return Variance(sum(len(arm) * float(np.var(arm)) for arm in arms) / degrees, degrees)


def validation_variance(resampled_gains: Values, units: float) -> Variance:
    """Of a gain, from its values on resamples of so many `units`."""
    usable = resampled_gains[np.isfinite(resampled_gains)]
    return Variance(float(usable.var()) * units / (units - 1), units - 1)


def estimate(
    gain: float,
    *,
    seeds: int,
    between_seeds: Variance,
    validation: Variance,
    best_of: int = 1,
    recipes: int = 1,
) -> Estimate:
    """The 95% interval of a difference of two means, which was the best of `best_of`."""
    parts = [Variance(2 * between_seeds.value / seeds, between_seeds.degrees), validation]
    total = sum(part.value for part in parts)
    if total == 0:
        return Estimate(gain, gain, gain, 0)
    degrees = 1 / sum((part.value / total) ** 2 / part.degrees for part in parts)  # Satterthwaite
    degrees = min(degrees, _AS_GOOD_AS_INFINITE)
    plain = float(stdtrit(degrees, 1 - _PLAIN_TAIL))
    picked = max(plain, dunnett_bound(best_of, degrees, _LOWER_TAIL / recipes))
    error = math.sqrt(total)
    return Estimate(gain, gain - picked * error, gain + plain * error, validation.value / total)


def dunnett_bound(comparisons: int, degrees: float, tail: float) -> float:
    """What the largest of several t statistics against one baseline exceeds with chance `tail`."""
    baseline, weights = np.polynomial.hermite_e.hermegauss(24)
    # Squaring crowds the grid where the estimated spread is small, which is where the tail lies.
    even = (np.arange(200) + 0.5) / 200
    spread = np.sqrt(chdtri(degrees, 1 - even**2) / degrees)[:, None]

    def excess(bound: float) -> float:
        all_below = ndtr(math.sqrt(2) * bound * spread + baseline) ** comparisons
        return float(1 - np.average(all_below @ weights / weights.sum(), weights=even) - tail)

    return float(brentq(excess, 0, 1e7, rtol=1e-6))
