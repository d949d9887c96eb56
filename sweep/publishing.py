"""Putting a result wherever it goes: the run folder, the storage and MLflow."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from msgspec import structs

from blur.support.console import say
from blur.support.stored import to_json
from sweep.choice.verdict import Verdict
from sweep.final_test import Best, costs_of_skipping, model_of
from sweep.folder import MODEL, REPORT, RESULT, output_files
from sweep.folder.claims import Folders, remove_pictures_everywhere
from sweep.folder.records import count_tested
from sweep.options import Sweep
from sweep.outputs.finished import Finished, stored_selections
from sweep.outputs.mlflow.tracker import Tracker
from sweep.outputs.result import Result, concluded
from sweep.plan import Plan
from sweep.report.page import render_report
from sweep.scores import Scores
from sweep.trials.results import TrialResult


class Publisher(ExitStack):
    def __init__(
        self, sweep: Sweep, scored: Sequence[Scores], plan: Plan, folders: Folders, planned: Result
    ) -> None:
        super().__init__()
        self._sweep, self._scored, self._plan, self._planned = sweep, scored, plan, planned
        self._folder, self._storage = folders
        self.tracker = self.enter_context(Tracker(sweep, plan, folders.run))

    def publish(
        self,
        trials: Sequence[TrialResult],
        best: Best | None = None,
        verdict: Verdict | None = None,
    ) -> Result:
        sweep, folder, plan = self._sweep, self._folder, self._plan
        if folder.last_result().get("pictures") is False:
            sweep = replace(sweep, no_pictures=True)
        run_id, trials = self.tracker.run_ids(trials)
        result = structs.replace(
            self._planned,
            command=sweep.command(plan.recipes.preset),
            trials=trials,
            tested_models=count_tested(folder.store),
            pictures=not sweep.no_pictures,
            mlflow_run_id=run_id,
        )
        model = report = None
        if best and verdict:
            result = concluded(result, best, verdict, sweep, plan)
            advice = result.advice
            assert advice
            scored = {scores.measure: scores for scores in self._scored}
            scores = scored[advice.measure]
            result = structs.replace(result, skipping=costs_of_skipping(best, scores, plan, folder))
            model = model_of(best, advice, scores, plan, folder, sweep.dataset.score_size)
            selections = stored_selections(folder)
            run = Finished(folder, result, best, plan.dataset, plan.restored, scored, selections)
            report = render_report(run, pictures=result.pictures).html
        files = output_files(to_json(result, indent=2), plan, self._scored, model or {}, report)
        folder.save(files)
        if self._storage != folder:
            folder.copy_selections_to(self._storage)
            self._storage.save(files)
            say(f"A copy of the run folder is in {self._storage.store}.")
        self.tracker.finish(result, self._storage)
        if not result.pictures:
            remove_pictures_everywhere(folder)
        return result

    def directions(self, result: Result) -> str:
        assert result.advice
        report, model, figures = (self._folder.path / name for name in (REPORT, MODEL, RESULT))
        advice = result.advice.sentence.partition(". ")[0]
        return (
            f"Advice:  {advice}.\nReport:  {report}\nModel:   {model}\nResult:  {figures}\n"
            f"{self.tracker.directions()}"
        )
