"""What a sweep has left to do, given what its folders hold, and what that will cost."""

import math
from collections.abc import Sequence
from contextlib import suppress

from blur.support.stored import Damaged
from detector.metrics.coco import Metrics
from detector.metrics.matches import Matches
from sweep.choice.rounds import next_round
from sweep.folder import RunFolder
from sweep.folder.records import Records
from sweep.plan import Plan, Trial, distinct
from sweep.trials.clock import Clock
from sweep.trials.job import Executor
from sweep.trials.results import TrialResult, trial_result
from sweep.trials.trainer import Trainer, Work

# A candidate that is still to be screened may yet lead, and then needs all of its fresh seeds.
_LEADING = Metrics(ap=math.inf, ap50=math.inf, ap75=math.inf, per_class={})


def forecast(
    plan: Plan, trainer: Trainer, folders: Sequence[RunFolder], executor: Executor
) -> Clock:
    """Of the rounds that are sure to come. A later one depends on the results of those."""

    def records(trial: Trial) -> Records:
        found = (folder.records_of(trial) for folder in folders)
        return max(found, key=lambda r: (r.is_done("val"), r.steps_done(of=trial.training.steps)))

    def work(trial: Trial) -> Work:
        steps = trial.training.steps
        return Work(trial, steps - records(trial).steps_done(of=steps))

    def matches_of(result: TrialResult) -> Matches:
        return records(plan.trial_of(result.identity, result.seed)).held_out_matches()

    results: list[TrialResult] = []
    rounds: list[list[Work]] = []
    with suppress(Damaged):  # the sweep finds that too, and redoes it
        while trials := next_round(plan, results, matches_of):
            undone = {t.key: t for t in distinct(trials) if not records(t).is_done("val")}
            rounds.append(list(map(work, undone.values())))
            if results and any(rounds):
                break
            for trial in trials:
                val = _LEADING if trial.key in undone else records(trial).metrics("val")
                results.append(trial_result(trial, training=trial.key, val=val))
    return Clock(*trainer.estimate(rounds, plan.dataset, executor))
