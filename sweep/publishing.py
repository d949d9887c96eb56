"""Putting a result wherever it goes: the run folder, the storage and MLflow."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from msgspec import structs

from blur.support.console import echo
from blur.support.stored import to_json
from sweep.final_test import model_of
from sweep.folder import REPORT, RESULT, output_files
from sweep.folder.claims import Folders
from sweep.folder.records import count_tested
from sweep.options import Sweep
from sweep.outputs.finished import read_finished
from sweep.outputs.mlflow.tracker import Tracker
from sweep.outputs.result import Result
from sweep.plan import Plan
from sweep.report.copies import remove_pictures_everywhere
from sweep.report.page import render_report
from sweep.scores import Scores
from sweep.trials.results import TrialResult
from sweep.trials.trainer import Trainer


class Publisher(ExitStack):
    def __init__(
        self, sweep: Sweep, scored: Sequence[Scores], plan: Plan, trainer: Trainer, folders: Folders
    ) -> None:
        super().__init__()
        self._sweep, self._scored, self._plan = sweep, scored, plan
        self._trainer, (self._folder, self._storage) = trainer, folders
        self.tracker = self.enter_context(Tracker(sweep, plan, folders.run))

    def with_trials(self, planned: Result, trials: Sequence[TrialResult]) -> Result:
        """And with what the run folder and MLflow know of them."""
        pictures = planned.pictures and self._folder.last_result().get("pictures") is not False
        run_id, trials = self.tracker.run_ids(trials)
        return structs.replace(
            planned,
            command=replace(self._sweep, no_pictures=not pictures).command(self._trainer.preset),
            trials=trials,
            tested_models=count_tested(self._folder.store),
            pictures=pictures,
            mlflow_run_id=run_id,
        )

    def publish(self, result: Result) -> None:
        """The figures and the model are safe before anything is drawn."""
        folder, storage = self._folder, self._storage
        files = output_files(to_json(result, indent=2), self._plan, self._scored)
        if result.advice and result.best and result.saved:
            scores = next(s for s in self._scored if s.measure == result.advice.measure)
            for model in {model.model: model for model in (result.best, result.saved)}.values():
                files |= model_of(
                    model,
                    result.advice,
                    scores,
                    self._plan,
                    self._trainer,
                    folder,
                    result.dataset.score_size,
                )
        folder.save(files)
        if storage != folder:
            folder.copy_to(storage)
            storage.save(files)
            echo(f"A copy of the run folder is in {storage.store}.")

        @cache
        def report(pictures: bool) -> str:
            return render_report(read_finished(folder), pictures=pictures).html

        drawn = None
        try:
            for place in {folder, storage} if result.best else ():
                place.save_report(report(result.pictures), pictures=result.pictures)
            drawn = report
        finally:
            self.tracker.finish(result, storage, drawn)
            if not result.pictures:
                remove_pictures_everywhere(folder)

    def directions(self, result: Result) -> str:
        assert result.saved
        path = self._folder.path
        return (
            f"Report:  {path / REPORT}\n"
            f"Model:   {path / result.saved.model}\nResult:  {path / RESULT}\n"
            f"{self.tracker.directions()}"
        )
