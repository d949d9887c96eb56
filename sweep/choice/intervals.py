"""Confidence intervals that allow for the picking of the leader, and for repeated looks."""

from collections.abc import Sequence

from sweep.choice.gains import Gains, Measured
from sweep.choice.statistics import TAIL, observed_mean, selection_allowance
from sweep.choice.verdict import Candidate, FoldGains, Forecast, Gain
from sweep.options import MAX_SEEDS
from sweep.plan.folds import FOLDS
from sweep.trials.results import Condition, distinct_conditions

# One whole round of fresh seeds has the usual 2.5% at each end. Any other count has this, or less.
_LATER_TAIL = 0.002
_WORTHWHILE_NARROWING = 0.75


class Intervals:
    """All rest on one estimate of the variance between trainings, and on the leader's frames."""

    def __init__(
        self, gains: Gains, conditions: Sequence[Condition], baseline: Condition, leader: Condition
    ) -> None:
        self._gains, self._baseline, self._leader = gains, baseline, leader
        distinct = distinct_conditions(
            c for c in conditions if c.first.varied == leader.first.varied
        )
        # Those that were stopped or screened out had their chance to look best, so they count.
        self._entered = [condition for condition in distinct if condition.first.role == "candidate"]
        self._recipes = len({condition.first.identity.varied for condition in conditions})
        has_folds = leader.repeats[0].fold is not None
        self.uses_folds = has_folds and not gains.disagree(
            leader.fresh, baseline.fresh, len(self._entered)
        )
        self._lead = lead = self._measure(leader, baseline)
        self._luck = (
            gains.training_variance_between(leader, baseline, lead)
            if has_folds
            else gains.training_variance_among(distinct)
        )
        self._noise = lead.noise(self._luck)
        self.baseline_ap = observed_mean(lead.their_aps)

    def of(self, condition: Condition, other: Condition) -> tuple[float, float, float]:
        """The gain of one arm over the other, and the ends of its interval."""
        measured, is_fresh = self._measure(condition, other), bool(condition.fresh)
        gain, repeats = observed_mean(measured.gains), len(measured.gains)
        tail = _seed_tail(repeats) if is_fresh else TAIL
        # Part of a round weighs the folds unevenly, so it is a new look at the frames too.
        is_uneven = is_fresh and self.uses_folds and repeats % FOLDS
        half_width = measured.noise(self._luck).half_width(
            repeats, tail, tail if is_uneven else TAIL
        )
        return gain, gain - half_width - self._allowance(measured, is_fresh), gain + half_width

    def over(self, control: Condition) -> Gain:
        gain, low, high = self.of(self._leader, control)
        return Gain(gain, (low, high))

    def candidates(self) -> tuple[list[Candidate], list[Candidate]]:
        """Those that have as many seeds as the leader, and those that were screened out."""
        repeated, screened_out = list[Candidate](), list[Candidate]()
        for condition in (condition for condition in self._entered if condition.aps):
            is_repeated, trial = bool(condition.fresh) == bool(self._leader.fresh), condition.first
            if is_repeated or self._gains.can_trust_val:
                gain = self.of(condition, self._baseline)
                found = Candidate(trial.arm, trial.measure, trial.bt, *gain)
                (repeated if is_repeated else screened_out).append(found)
        return repeated, screened_out

    def fold_gains(self) -> FoldGains:
        pairs, gains = (self._leader.fresh, self._baseline.fresh), self._gains
        on_val = observed_mean(gains.on_val(*pairs).gains) if gains.val_has_boxes else None
        return FoldGains(on_val, observed_mean(gains.on_folds(*pairs)), not self.uses_folds)

    def share_from_frames(self) -> float:
        return self._noise.frames / (self._noise.variance(len(self._leader.repeats)) or 1)

    def forecast(self, half_width: float) -> Forecast | None:
        """In whole rounds of fresh seeds, and up to four times the work so far."""
        noise, repeats = self._noise, len(self._leader.repeats)
        most = min(4 * max(repeats, FOLDS), MAX_SEEDS)
        allowance = self._allowance(self._lead, is_fresh=True)
        for more in range(repeats - repeats % FOLDS + FOLDS, most + 1, FOLDS):
            training_variance = noise.training_variance._replace(
                degrees=noise.training_variance.degrees * (more - 1) / (repeats - 1)
            )
            then = (
                noise._replace(training_variance=training_variance).half_width(
                    more, _seed_tail(more)
                )
                + allowance / 2
            )
            if then < _WORTHWHILE_NARROWING * half_width:
                return Forecast(more, then)
        return None

    def _measure(self, condition: Condition, other: Condition) -> Measured:
        if not condition.fresh:
            return self._gains.on_val(condition.trials, other.screening)
        measure = self._gains.on_both if self.uses_folds else self._gains.on_val
        return measure(condition.fresh, other.fresh)

    def _allowance(self, measured: Measured, is_fresh: bool) -> float:
        """Of a fresh seed's noise, the picking has seen only what persists on validation."""
        noise = measured.noise(self._luck)
        seen = noise.frames * measured.val_leverage
        seen = seen if is_fresh else noise.variance(len(measured.gains))
        return selection_allowance(seen, noise.frame_degrees, len(self._entered), self._recipes)


def _seed_tail(fresh_seeds: int) -> float:
    """The share of alpha that is spent at this many seeds, so that repeated testing is safe."""
    return TAIL if fresh_seeds == FOLDS else _LATER_TAIL * min(1, 2 * FOLDS / fresh_seeds)
