"""A confidence interval for a gain in AP. docs/method.md gives the reasoning."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr, stdtrit

Draws = NDArray[np.float64]
"""Along the last axis: the observed value, and then one for each resample. NaN with no box."""

TAIL = 0.025
_POOLING_PASSES = 4
_TINY = 1e-9


class Variance(NamedTuple):
    """How much the AP of one training varies from seed to seed, on some frames."""

    variance: float
    frame_noise: float
    """The part of it that those very frames explain, by the bootstrap."""
    degrees: float
    """Of freedom."""


class Noise(NamedTuple):
    """The variance of a gain, by where it comes from."""

    frames: float
    """The frames happen to suit one arm. Only more frames remove this."""
    frames_by_seed: float
    """They happen to suit one training. This is for one repeat."""
    frame_degrees: float
    training_variance: Variance
    """What is left of a training's variance once its `frame_noise` is taken off."""

    def variance(self, repeats: int) -> float:
        training_variance = self.training_variance.variance - self.training_variance.frame_noise
        return self.frames + (self.frames_by_seed + 2 * training_variance) / repeats

    def degrees(self, repeats: int) -> float:
        """Of freedom, by Satterthwaite's rule."""
        of_seeds = min(
            1, 2 * self.training_variance.variance / repeats / (self.variance(repeats) + _TINY)
        )
        return 1 / (
            of_seeds**2 / self.training_variance.degrees + (1 - of_seeds) ** 2 / self.frame_degrees
        )

    def half_width(self, repeats: int, seed_tail: float = TAIL, frame_tail: float = TAIL) -> float:
        """Each part has a tail of its own, since a later look need not draw both anew."""
        variances = self.frames, self.variance(repeats) - self.frames
        quantiles = stdtrit(self.degrees(repeats), [frame_tail, seed_tail])
        return math.hypot(*quantiles * np.sqrt(variances))


def observed_mean(repeats: Draws) -> float:
    return float(repeats[:, 0].mean())


def bootstrap_variance(repeats: Draws) -> float:
    """Of their mean."""
    return float(_centred(repeats).mean(axis=0).var())


def variance_of(repeats: Draws, *, scale: float = 1) -> Variance:
    """`scale` is 1/2 for sums or differences of two trainings."""
    frame_noise = _centred(repeats).var(axis=0, ddof=1).mean()
    return Variance(scale * repeats[:, 0].var(ddof=1), scale * frame_noise, len(repeats) - 1)


def pooled_training_variance(spreads: Sequence[Variance]) -> Variance:
    """As in a random-effects meta-analysis: the less noisy frames have more say."""
    variances, noises, degrees = np.array(spreads).T
    training_variance = 0.0
    for _ in range(_POOLING_PASSES):
        weights = degrees / (training_variance + noises + _TINY) ** 2
        training_variance = max(0.0, float(np.average(variances - noises, weights=weights)))
    typical = training_variance + np.average(noises, weights=weights) + _TINY
    satterthwaite = max(weights.sum() * typical**2, degrees.min())
    least = float(noises.min())
    return Variance(training_variance + least, least, float(min(satterthwaite, degrees.sum())))


def noise_of(
    gains: Draws, same_frames: Sequence[Draws], training_variance: Variance, units: float
) -> Noise:
    """Repeats that were scored on the `same_frames` show how much of the frames' noise persists."""
    groups = [group for group in same_frames if len(group) > 1]
    whole = sum(_centred(group).var(axis=1).mean() for group in groups)
    by_seed = sum(variance_of(group).frame_noise for group in groups)
    share_by_seed = min(1, by_seed / whole) if whole > _TINY else 1
    frames_by_seed = float(share_by_seed * _centred(gains).var(axis=1).mean())
    frames = max(0.0, bootstrap_variance(gains) - frames_by_seed / len(gains))
    return Noise(frames, frames_by_seed, max(units - 1, 2), training_variance)


def selection_allowance(variance: float, degrees: float, best_of: int, recipes: int) -> float:
    """How far to lower the lower end, where the leader was picked on noise of this `variance`."""
    excess = dunnett_bound(best_of, degrees, TAIL / recipes) + stdtrit(degrees, TAIL)
    return max(0.0, float(excess)) * math.sqrt(variance) if best_of * recipes > 1 else 0.0


@lru_cache
def dunnett_bound(comparisons: int, degrees: float, tail: float) -> float:
    """What the largest of several t statistics against one baseline exceeds with chance `tail`."""
    baseline, weights = np.polynomial.hermite_e.hermegauss(24)
    # Squaring puts more grid points at small estimated variances, which make up the tail.
    even = (np.arange(200) + 0.5) / 200
    spread = np.sqrt(chdtri(degrees, 1 - even**2) / degrees)[:, None]

    def excess(bound: float) -> float:
        all_below = ndtr(math.sqrt(2) * bound * spread + baseline) ** comparisons
        return float(1 - np.average(all_below @ weights / weights.sum(), weights=even) - tail)

    return float(brentq(excess, 0, 1e7, rtol=1e-6))


def _centred(repeats: Draws) -> Draws:
    """The resamples in which every repeat has a box, each less its repeat's mean."""
    resamples = repeats[:, 1:][:, np.isfinite(repeats[:, 1:]).all(axis=0)]
    return resamples - resamples.mean(axis=1, keepdims=True)
