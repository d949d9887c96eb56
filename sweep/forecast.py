"""What a sweep has left to do, given what its folders hold, and what that will cost."""

from collections.abc import Sequence
from contextlib import suppress

from blur.support.stored import Damaged
from sweep.choice.winner import finalists
from sweep.folder import RunFolder
from sweep.folder.records import Records
from sweep.plan import Plan, Trial, distinct
from sweep.plan.cost import Work, estimate_cost
from sweep.trials.clock import Clock
from sweep.trials.job import Executor
from sweep.trials.results import cells_of, trial_result


def forecast(plan: Plan, folders: Sequence[RunFolder], executor: Executor) -> Clock:
    """Until the screening has ended, the leader's fresh seeds count as still to do."""

    def records(trial: Trial) -> Records:
        found = (folder.records(trial.key, trial.arm.dataset) for folder in folders)
        return max(found, key=lambda r: (r.is_done("val"), r.steps_done(of=trial.training.steps)))

    def left(trials: Sequence[Trial]) -> list[Work]:
        undone = (trial for trial in distinct(trials) if not records(trial).is_done("val"))
        return [
            Work(t.training, t.training.steps - records(t).steps_done(of=t.training.steps))
            for t in undone
        ]

    second = [Work(trial.training, trial.training.steps) for trial in plan.likely_second_stage()]
    with suppress(Damaged):  # unless every arm's first seed is done
        screened = [trial_result(t, val=records(t).metrics("val")) for t in plan.trials]
        second = left(plan.second_stage(finalists(cells_of(screened))))
    stages = [left(plan.first_stage), second]
    has_work = any(work.steps for stage in stages for work in stage)
    paces = executor.paces(plan.dataset) if has_work else None
    pace_of = paces.of if paces else lambda training: None
    estimate = estimate_cost(stages, plan.dataset, pace_of, executor.rounds)
    return Clock(estimate, paces)
