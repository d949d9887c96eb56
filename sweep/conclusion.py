"""From the trials' results to all that the result says of them, once."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import structs

from sweep.choice.advice import Evidence, advise
from sweep.choice.judging import judge
from sweep.choice.next_sweep import propose_next
from sweep.choice.winner import choose_saved, choose_winner
from sweep.final_test import costs_of_skipping, run_final_test
from sweep.folder.records import count_tested
from sweep.options import Sweep
from sweep.outputs.result import Result
from sweep.outputs.sentences import verdict_sentence
from sweep.scores import Scores
from sweep.scores.correlations import confounders
from sweep.trials.results import TrialResult, conditions_of
from sweep.trials.runner import Runner


def conclude(planned: Result, sweep: Sweep, scored: Sequence[Scores], runner: Runner) -> Result:
    """`planned` holds the finished trials. Test frames are met only once all is chosen."""
    plan, folder, trials = runner.plan, runner.folders.run, planned.trials
    dataset, trainer = plan.dataset, plan.trainer
    winner, verdict = choose_winner(conditions_of(trials)), judge(plan, trials, runner.matches_of)

    model, setting = trainer.words(winner.first.varied)
    leaked, others = planned.dataset.leaked, confounders(planned.measures)
    evidence = Evidence(verdict, trials, dataset, leaked, model, others, planned.survey)
    lowest = min(min(scores.of(dataset.splits["train"])) for scores in scored)
    seconds = _seconds_of_a_training(trials, runner)
    rounds = runner.executor.rounds
    proposal = propose_next(evidence, sweep, trainer, lowest, lambda n: seconds * rounds(n))
    advice = advise(evidence, *proposal)
    scores = next(scores for scores in scored if scores.measure == advice.measure)

    best, saved = run_final_test(winner, choose_saved(trials, verdict), runner)
    return structs.replace(
        planned,
        advice=advice,
        best=best,
        saved=saved,
        best_recipe=plan.trial_of(best.identity).training.settings,
        verdict=structs.replace(verdict, sentence=verdict_sentence(verdict, setting)),
        skipping=costs_of_skipping(saved, scores, plan, folder),
        warnings=runner.records_of(winner.first).history().warnings,
        tested_models=count_tested(folder.store),
    )


def _seconds_of_a_training(trials: Sequence[TrialResult], runner: Runner) -> float:
    return fmean(runner.records_of(trial).history().seconds for trial in trials if trial.val)
