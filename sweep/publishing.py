"""Putting a result wherever it goes: the run folder, the storage and MLflow."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from blur.support.console import say
from blur.support.stored import to_json
from detector.data.loading import Checked
from sweep.choice.verdict import Verdict
from sweep.final_test import Best, model_of
from sweep.folder import MODEL, REPORT, RESULT, RunFolder, output_files
from sweep.folder.claims import claim_storage, remove_pictures_everywhere
from sweep.folder.records import count_tested
from sweep.options import Sweep
from sweep.outputs.finished import Finished, stored_selections
from sweep.outputs.mlflow.tracker import Tracker
from sweep.outputs.result import Outcome, Result, make_result
from sweep.plan import Plan
from sweep.report.page import render_report
from sweep.trials.results import TrialResult


class Publisher(ExitStack):
    def __init__(self, sweep: Sweep, checked: Checked, plan: Plan, folder: RunFolder) -> None:
        super().__init__()
        self._sweep, self._checked, self._plan, self._folder = sweep, checked, plan, folder
        self.storage = claim_storage(sweep.compute.storage_place, folder, checked, plan)
        self.tracker = self.enter_context(Tracker(sweep, plan, folder))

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
        outcome = Outcome(trials, best, verdict, count_tested(folder.store), run_id)
        result = make_result(sweep, self._checked, self._plan, outcome)
        model = report = None
        if best:
            model = model_of(best, self._plan, folder, sweep.dataset.score_size)
            finished = Finished(folder, result, best, dataset, stored_selections(folder))
            report = render_report(finished, pictures=result.pictures).html
        files = output_files(to_json(result, indent=2), dataset, model or {}, report)
        folder.save(files)
        if self.storage != folder:
            folder.copy_selections_to(self.storage)
            self.storage.save(files)
            say(f"A copy of the run folder is in {self.storage.store}.")
        self.tracker.finish(result, self.storage)
        if not result.pictures:
            remove_pictures_everywhere(folder)
        return result

    def directions(self) -> str:
        report, model, result = (self._folder.path / name for name in (REPORT, MODEL, RESULT))
        return (
            f"Report:  {report}\nModel:   {model}\nResult:  {result}\n{self.tracker.directions()}"
        )
