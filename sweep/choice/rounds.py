"""Which trials come next. The sweep, its forecast and the calibration all ask here."""

from collections.abc import Callable, Sequence

from sweep.choice.held_out import MatchesOf
from sweep.choice.judging import judge
from sweep.choice.winner import finalists
from sweep.plan import Plan, Trial
from sweep.plan.folds import FOLDS
from sweep.trials.results import TrialResult


def next_round(plan: Plan, results: Sequence[TrialResult], matches_of: MatchesOf) -> list[Trial]:
    """The screening; then a fresh seed on each fold for the finalists, until that settles it."""
    if not results:
        return list(plan.trials)
    repeated = {trial.seed for trial in results if trial.fresh}
    seeds = [seed for seed in plan.fresh_seeds if seed not in repeated][:FOLDS]
    if not seeds or any(trial.error for trial in results):
        return []
    if repeated and ((verdict := judge(plan, results, matches_of)).settled or verdict.lacks):
        return []
    return [plan.trial_of(identity, seed) for identity in finalists(results) for seed in seeds]


def run_rounds(
    plan: Plan, train: Callable[[list[Trial]], Sequence[TrialResult]], matches_of: MatchesOf
) -> list[TrialResult]:
    results: list[TrialResult] = []
    while trials := next_round(plan, results, matches_of):
        results += train(trials)
    return results
