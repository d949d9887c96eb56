"""The sweep from end to end. `run_sweep` is the whole method."""

import json
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blur.support.console import printable, say
from blur.support.errors import WorkError
from blur.support.stored import to_json
from detector.data.dataset import Dataset
from detector.data.loading import check_dataset
from detector.data.synthetic import demo_dataset
from sweep.choice.verdict import judge
from sweep.choice.winner import choose_winner
from sweep.final_test import model_of, run_final_test
from sweep.folder import MODEL, REPORT, RESULT, Files, RunFolder, output_files
from sweep.folder.claims import claim, claim_storage, remove_pictures_everywhere
from sweep.folder.records import count_tested
from sweep.options import Sweep
from sweep.outputs.finished import Finished, stored_selections
from sweep.outputs.result import Result, make_result
from sweep.outputs.text import describe_outcome, describe_plan
from sweep.plan import Plan, make_plan
from sweep.plan.arms import make_arms
from sweep.plan.grid import parse_grid
from sweep.plan.keys import default_folder
from sweep.plan.recipes import check_recipe_flags, make_recipes
from sweep.report.page import render_report
from sweep.scores import score_frames
from sweep.trials.job import Executor
from sweep.trials.ray.executor import RayExecutor
from sweep.trials.results import cells_of, trial_result
from sweep.trials.runner import Runner

if TYPE_CHECKING:
    from sweep.outputs.mlflow.tracker import Tracker


@dataclass(frozen=True)
class Run:
    folder: Path
    result: dict[str, Any]
    """The content of result.json."""

    @property
    def model(self) -> Path:
        return self.folder / MODEL

    @property
    def report(self) -> Path:
        return self.folder / REPORT


class TrialsFailed(WorkError):
    """Some trials failed for good. `result` holds their causes, and the others' figures."""

    def __init__(self, result: dict[str, Any], causes: dict[str, str]) -> None:
        listed = "".join(f"\n  {name}: {cause}" for name, cause in causes.items())
        super().__init__(
            f"No winner is named, since trials failed. Finished ones are kept.{listed}"
        )
        self.result = result


def run_sweep(sweep: Sweep, executor: Executor | None = None) -> Run:
    """Run a sweep, or the part of it that its run folder does not hold yet."""
    grid = parse_grid(sweep.grid)
    check_recipe_flags(sweep)
    with ExitStack() as stack:
        executor = stack.enter_context(closing(executor or RayExecutor(sweep.compute)))
        # DATASET, SCORES, PLAN
        data = sweep.data_path or _demo()
        checked = check_dataset(data, sweep.dataset)
        dataset = checked.usable()
        _show(sweep, checked.summary())
        scores = score_frames(dataset)
        arms = make_arms(dataset, scores, grid, control=sweep.control)
        recipes = make_recipes(sweep, lambda: executor.have_gpus(may_connect=not sweep.dry_run))
        plan = make_plan(dataset, arms, recipes, budget=sweep.budget, seeds=sweep.seeds)
        planned = make_result(sweep, checked, plan, [trial_result(trial) for trial in plan.trials])
        _show(sweep, describe_plan(plan, scores, planned))
        out = Path(sweep.out or default_folder(data, sweep, recipes)).expanduser().absolute()
        if sweep.dry_run:
            return Run(out, json.loads(to_json(planned)))
        # TRIALS
        folder = stack.enter_context(claim(out, data, checked, plan))
        storage = claim_storage(sweep.compute.storage_place, folder, checked, plan)
        tracker = stack.enter_context(_tracker(sweep, plan, planned, folder))
        runner = Runner(plan, folder, storage, executor, tracker.update)
        trials = runner.train_all(early_stop=sweep.early_stop)
        # CHOICE, by validation alone, and only then the TEST
        failures = {plan.trainings[t.training].name: t.error for t in trials if t.error}
        best = verdict = None
        if not failures:
            cells = cells_of(trials)
            verdict = judge(
                cells,
                dataset.splits["val"],
                lambda key: folder.records(key, dataset).matches("val"),
            )
            best = run_final_test(choose_winner(cells), runner)
        executor.close()
        # OUTPUTS
        run_id, trials = tracker.run_ids(trials)
        result = make_result(
            _as_private_as_before(sweep, folder),
            checked,
            plan,
            trials,
            best,
            verdict,
            tested_models=count_tested(folder.store),
            mlflow_run_id=run_id,
        )
        _save(result, dataset, folder, storage)
        tracker.finish(result, storage)
    run = Run(out, json.loads(to_json(result)))
    if failures:
        raise TrialsFailed(run.result, failures)
    paths = f"Report:  {run.report}\nModel:   {run.model}\nResult:  {out / RESULT}"
    _show(sweep, f"{describe_outcome(result)}\n\n{paths}\n{tracker.directions()}")
    return run


def _demo() -> Path:
    say("No --data was given, so this sweep runs on the synthetic demo dataset.")
    return demo_dataset()


def _tracker(sweep: Sweep, plan: Plan, planned: Result, folder: RunFolder) -> "Tracker":
    from sweep.outputs.mlflow.tracker import Tracker  # a dry run needs no MLflow

    return Tracker(sweep, plan, planned, folder)


def _as_private_as_before(sweep: Sweep, folder: RunFolder) -> Sweep:
    return sweep if folder.last_result().get("pictures", True) else replace(sweep, no_pictures=True)


def _save(result: Result, dataset: Dataset, folder: RunFolder, storage: RunFolder) -> None:
    model: Files = {}
    report = None
    if best := result.best:
        model = model_of(best, dataset, folder, result.dataset.score_size)
        finished = Finished(folder, result, best, dataset, stored_selections(folder))
        report = render_report(finished, pictures=result.pictures).html
    files = output_files(to_json(result, indent=2), dataset, model, report)
    folder.save(files)
    if storage != folder:
        folder.copy_selections_to(storage)
        storage.save(files)
        say(f"A copy of the run folder is in {storage.store}.")
    if not result.pictures:
        remove_pictures_everywhere(folder)


def _show(sweep: Sweep, text: str) -> None:
    print(printable(text), end="\n\n", file=sys.stderr if sweep.json else sys.stdout, flush=True)
