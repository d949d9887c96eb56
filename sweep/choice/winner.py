"""The paper's rule, the arms that go on from a screening, and the model that is saved."""

from collections.abc import Sequence

from sweep.choice.verdict import Verdict
from sweep.plan import Identity
from sweep.trials.results import Condition, TrialResult, conditions_of


def choose_winner(conditions: Sequence[Condition]) -> Condition:
    """The highest mean validation AP. A tie goes to the baseline, and then to the lower BT.

    Controls do not compete, and nor do arms that got no further than the screening.
    """
    finished = (
        condition for condition in conditions if condition.aps and condition.first.role != "control"
    )
    return max(
        finished, key=lambda c: (bool(c.fresh), c.mean, c.first.role == "baseline", -c.first.bt)
    )


def winning_conditions(trials: Sequence[TrialResult]) -> list[Condition]:
    """Those of the recipe that won the first round, or before there is one, of the first."""
    screened = conditions_of(trial for trial in trials if not trial.fresh)
    has_winner = any(condition.aps and condition.first.role != "control" for condition in screened)
    recipe = choose_winner(screened).first.varied if has_winner else trials[0].varied
    return conditions_of(trial for trial in trials if trial.varied == recipe)


def finalists(trials: Sequence[TrialResult]) -> list[Identity]:
    """The baseline and the leading candidate of the winning recipe, and that one's control."""
    conditions = winning_conditions([trial for trial in trials if not trial.fresh])
    finished = [condition for condition in conditions if condition.aps]
    baselines = [condition for condition in finished if condition.first.role == "baseline"]
    candidates = [condition for condition in finished if condition.first.role == "candidate"]
    if not baselines or not candidates:
        return []
    leader = choose_winner(candidates)
    controls = (condition for condition in finished if condition.is_control_of(leader))
    return [condition.first.identity for condition in (baselines[0], leader, *controls)]


def choose_saved(trials: Sequence[TrialResult], verdict: Verdict) -> Condition:
    """The arm that a tested verdict advises, and otherwise the winner."""
    conditions = conditions_of(trials)
    if verdict.lacks:
        return choose_winner(conditions)
    baseline, leader, *_ = finalists(trials)
    advised = leader if verdict.finding == "helps" else baseline
    return next(condition for condition in conditions if condition.first.identity == advised)
