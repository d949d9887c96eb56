"""One arm's gain over another, repeat by repeat, and how much of it may be chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blur.support.values import grouped
from sweep.choice import statistics
from sweep.choice.held_out import (
    HeldOut,
    MatchesOf,
    Part,
    effective_units,
    has_enough_boxes,
    has_enough_units,
)
from sweep.choice.statistics import Draws, Noise, Variance, observed_mean, variance_of
from sweep.plan.folds import FOLDS
from sweep.trials.results import Condition, TrialResult

Trials = Sequence[TrialResult]
# Validation and folds lay two standard errors apart on labels from one source, so this is strict.
_DISAGREEMENT_TAIL = 0.002


class Measured(NamedTuple):
    """Each array has a row for each repeat."""

    gains: Draws
    their_aps: Draws
    same_frames: list[Draws]
    """The gains on validation, and on each fold, as they count in `gains`."""
    units: float
    val_leverage: float
    """The validation split's share of the variance that frames cause."""

    def noise(self, training_variance: Variance) -> Noise:
        return statistics.noise_of(self.gains, self.same_frames, training_variance, self.units)


class Gains:
    def __init__(self, held_out: HeldOut, matches_of: MatchesOf) -> None:
        self._held_out, self._matches_of = held_out, matches_of
        self._known: dict[tuple[object, ...], Draws] = {}
        val = held_out.val.frames
        self.val_has_boxes = any(frame.objects for frame in val)
        self.can_trust_val = has_enough_units(val) and has_enough_boxes(val)

    def on_val(self, ours: Trials, theirs: Trials) -> Measured:
        gains = self._val_aps(ours) - (their_aps := self._val_aps(theirs))
        return Measured(gains, their_aps, [gains], effective_units(self._held_out.val.frames), 1)

    def on_folds(self, ours: Trials, theirs: Trials) -> Draws:
        return self._fold_aps(ours) - self._fold_aps(theirs)

    def on_both(self, ours: Trials, theirs: Trials) -> Measured:
        """Every box counts equally: validation is scored in each repeat, and a fold in a third."""
        held_out, folds = self._held_out, [self._fold_of(trial) for trial in ours]
        val_boxes = held_out.boxes(held_out.val)
        fold_boxes = FOLDS * np.array([held_out.boxes(fold) for fold in folds])
        boxes = np.where(val_boxes + fold_boxes > 0, val_boxes + fold_boxes, np.nan)

        def weighted(on_val: Draws, on_folds: Draws) -> Draws:
            return (
                np.nan_to_num(on_val) * val_boxes + np.nan_to_num(on_folds) * fold_boxes
            ) / boxes

        val, on_folds = self.on_val(ours, theirs), self.on_folds(ours, theirs)
        share = observed_mean(val_boxes / boxes)
        by_fold = grouped(range(len(ours)), lambda row: ours[row].fold).values()
        fold_shares = [(rows, (1 - share) * len(rows) / len(ours)) for rows in by_fold]
        same_frames = [part * on_folds[rows] for rows, part in fold_shares]
        leverage = sum(p**2 / effective_units(folds[rows[0]].frames) for rows, p in fold_shares)
        val_leverage = share**2 / val.units if share else 0
        return Measured(
            weighted(val.gains, on_folds),
            weighted(val.their_aps, self._fold_aps(theirs)),
            [share * val.gains, *same_frames] if share else same_frames,
            1 / (leverage + val_leverage),
            val_leverage / (leverage + val_leverage),
        )

    def disagree(self, ours: Trials, theirs: Trials, best_of: int) -> bool:
        """Whether the gains on validation and on the folds lie far further apart than by chance."""
        if not self.can_trust_val:
            return False
        val = self.on_val(ours, theirs)
        gaps = val.gains - self.on_folds(ours, theirs)
        variance = max(statistics.bootstrap_variance(gaps), variance_of(gaps).variance / len(gaps))
        bound = statistics.dunnett_bound(best_of, max(val.units - 1, 2), _DISAGREEMENT_TAIL)
        return abs(observed_mean(gaps)) > bound * math.sqrt(variance)

    def training_variance_among(self, conditions: Sequence[Condition]) -> Variance:
        """Where every seed of an arm has trained on the same frames."""
        repeated = (condition for condition in conditions if len(condition.aps) > 1)
        return statistics.pooled_training_variance(
            [variance_of(self._val_aps(condition.trials)) for condition in repeated]
        )

    def training_variance_between(
        self, leader: Condition, baseline: Condition, measured: Measured
    ) -> Variance:
        """Where each pair of fresh seeds has held out another fold."""
        spreads = [variance_of(measured.gains, scale=1 / 2)]
        if self.can_trust_val:
            ours, theirs = self._val_aps(leader.fresh), self._val_aps(baseline.fresh)
            screened = self.on_val([leader.first], [baseline.first]).gains[0]
            then_and_now = np.array([screened, (ours - theirs).mean(axis=0)])
            # Three contrasts that are independent of each other.
            spreads = [
                min(*spreads, variance_of(ours - theirs, scale=1 / 2), key=lambda s: s.frame_noise),
                variance_of(ours + theirs, scale=1 / 2),
                variance_of(then_and_now, scale=1 / (1 + 1 / len(ours))),
            ]
        return statistics.pooled_training_variance(spreads)

    def _val_aps(self, trials: Trials) -> Draws:
        return np.array([self._aps(trial, self._held_out.val) for trial in trials])

    def _fold_aps(self, trials: Trials) -> Draws:
        return np.array([self._aps(trial, self._fold_of(trial)) for trial in trials])

    def _fold_of(self, trial: TrialResult) -> Part:
        assert trial.fold is not None
        return self._held_out.folds[trial.fold]

    def _aps(self, trial: TrialResult, part: Part) -> Draws:
        if (key := (trial.identity, trial.seed, id(part))) not in self._known:
            self._known[key] = self._held_out.aps(self._matches_of(trial), part)
        return self._known[key]
