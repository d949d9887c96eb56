"""Putting a result wherever it goes: the run folder, the storage and MLflow."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from blur.support.console import say
from blur.support.stored import to_json
from detector.data.loading import Checked
from sweep.choice.verdict import Verdict
from sweep.final_test import Best, cost_of_skipping, model_of
from sweep.folder import MODEL, REPORT, RESULT, output_files
from sweep.folder.claims import Folders, remove_pictures_everywhere
from sweep.folder.records import count_tested
from sweep.options import Sweep
from sweep.outputs.finished import Finished, stored_selections
from sweep.outputs.mlflow.tracker import Tracker
from sweep.outputs.result import Outcome, Result, make_result
from sweep.plan import Plan
from sweep.plan.cost import Estimate
from sweep.report.page import render_report
from sweep.trials.results import TrialResult


class Publisher(ExitStack):
    def __init__(
        self, sweep: Sweep, checked: Checked, plan: Plan, folders: Folders, estimate: Estimate
    ) -> None:
        super().__init__()
        self._sweep, self._checked, self._plan, self._estimate = sweep, checked, plan, estimate
        self._folder, self._storage = folders
        self.tracker = self.enter_context(Tracker(sweep, plan, folders.run))

    def publish(
        self,
        trials: Sequence[TrialResult],
        best: Best | None = None,
        verdict: Verdict | None = None,
    ) -> Result:
        sweep, folder, dataset = self._sweep, self._folder, self._plan.dataset
        if folder.last_result().get("pictures") is False:
            sweep = replace(sweep, no_pictures=True)
        run_id, trials = self.tracker.run_ids(trials)
        skipping = []
        if best:
            matches = folder.records(best.training, dataset).matches("val")
            thresholds = sorted({0, *(trial.bt for trial in trials)})
            skipping = [cost_of_skipping(dataset.splits["val"], matches, bt) for bt in thresholds]
        outcome = Outcome(
            self._estimate, trials, best, verdict, skipping, count_tested(folder.store), run_id
        )
        result = make_result(sweep, self._checked, self._plan, outcome)
        model = report = None
        if best and result.advice:
            model = model_of(best, result.advice, self._plan, folder, sweep.dataset.score_size)
            finished = Finished(folder, result, best, dataset, stored_selections(folder))
            report = render_report(finished, pictures=result.pictures).html
        files = output_files(to_json(result, indent=2), dataset, model or {}, report)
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
