"""The sweep from end to end. `run_sweep` is the whole method."""

import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from blur.support.console import printable
from blur.support.errors import WorkError
from blur.support.run_folders import MODEL
from blur.support.stored import to_json
from detector.data.loading import check_dataset
from detector.data.synthetic import demo_dataset
from sweep.choice.rounds import run_rounds
from sweep.conclusion import conclude
from sweep.folder import REPORT
from sweep.folder.claims import claim
from sweep.forecast import forecast
from sweep.options import Sweep
from sweep.outputs.result import Result, planned_result
from sweep.outputs.text import describe_outcome, describe_plan
from sweep.plan import make_plan
from sweep.plan.arms import make_arms, whole_arm
from sweep.plan.grid import parse_grid
from sweep.plan.keys import folder_for
from sweep.remedies import remedy_arms
from sweep.scores import SURVEYED, check_measures, score_frames
from sweep.trainers import check_trainer_flags, make_trainer
from sweep.trials.job import Executor
from sweep.trials.ray.executor import RayExecutor
from sweep.trials.results import TrialResult
from sweep.trials.runner import Runner


@dataclass(frozen=True)
class Run:
    folder: Path
    result: dict[str, Any]
    """The content of result.json."""

    @property
    def model(self) -> Path:
        """The saved model's folder, which is a trainer's `{out}` if it is your own."""
        saved = self.result["saved"]
        return self.folder / (saved["model"] if saved else MODEL)

    @property
    def report(self) -> Path:
        return self.folder / REPORT


class TrialsFailed(WorkError):
    """Some trials failed for good. `result` holds their causes, and the others' figures."""

    def __init__(self, result: dict[str, Any], trials: Sequence[TrialResult]) -> None:
        causes = {trial.name: trial.error for trial in trials if trial.error}
        listed = "".join(f"\n  {name}: {cause}" for name, cause in causes.items())
        super().__init__(
            f"No winner is named, since trials failed. Finished ones are kept.{listed}"
        )
        self.result = result


def check_flags(sweep: Sweep) -> None:
    """So that a bad one stops a sweep before any work."""
    in_percent = parse_grid(sweep.grid).in_percent
    check_trainer_flags(sweep)
    check_measures(sweep.measure, in_percent=in_percent)


def run_sweep(sweep: Sweep, executor: Executor | None = None) -> Run:
    """Run a sweep, or the part of it that its run folder does not hold yet."""
    check_flags(sweep)
    with ExitStack() as stack:
        executor = executor or RayExecutor(sweep.compute, is_dry_run=sweep.dry_run)
        stack.callback(executor.close)
        # DATASET and SCORES
        checked = check_dataset(sweep.data_path or demo_dataset(), sweep.dataset, SURVEYED)
        dataset = checked.usable()
        _show(sweep, checked.summary())
        scores = score_frames(dataset, sweep.measure, sweep.dataset.score_size)
        # PLAN
        arms = make_arms(dataset, scores, parse_grid(sweep.grid), control=sweep.control)
        arms += remedy_arms(whole_arm(dataset, scores[0].measure), sweep)
        trainer = make_trainer(sweep, dataset, arms, executor.have_gpus)
        plan = make_plan(dataset, arms, trainer, sweep)
        out = folder_for(sweep, checked.path, trainer)
        folders = stack.enter_context(claim(out, sweep, checked, plan))
        clock = forecast(plan, trainer, folders, executor)
        planned = planned_result(sweep, checked, scores, plan, clock.estimate)
        _show(sweep, describe_plan(plan, scores, planned))
        if sweep.sheet:
            from sweep.report.page import write_sheet  # with Matplotlib

            write_sheet(Path(sweep.sheet).expanduser(), planned, dataset, scores)
        if sweep.dry_run:
            return Run(out, _as_json(planned))
        from sweep.publishing import Publisher  # with MLflow, which a dry run need not load

        # TRIALS: every arm, and then rounds of fresh seeds for the finalists
        outputs = stack.enter_context(Publisher(sweep, scores, plan, trainer, folders))
        runner = Runner(plan, trainer, folders, executor, clock, outputs.tracker.update)
        train = partial(runner.train, early_stop=sweep.early_stop)
        result = outputs.with_trials(planned, run_rounds(plan, train, runner.matches_of))
        if any(trial.error for trial in result.trials):
            outputs.publish(result)
            raise TrialsFailed(_as_json(result), result.trials)
        # CHOICE, TEST and OUTPUTS
        outputs.publish(result := conclude(result, sweep, scores, runner))
    clock.learn()
    _show(sweep, f"{describe_outcome(result)}\n\n{outputs.directions(result)}")
    return Run(out, _as_json(result))


def _as_json(result: Result) -> dict[str, Any]:
    return json.loads(to_json(result))


def _show(sweep: Sweep, text: str) -> None:
    print(printable(text), end="\n\n", file=sys.stderr if sweep.json else sys.stdout, flush=True)
