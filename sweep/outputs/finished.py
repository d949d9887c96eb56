"""Opening a finished run from its folder alone, whichever release wrote it."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import msgspec

from blur.support.errors import InputError
from blur.support.stored import reading
from detector.data.dataset import Dataset
from sweep.choice.winner import winning_cells
from sweep.final_test import TestedModel
from sweep.folder import AGAIN, RESULT, RunFolder
from sweep.folder.records import Records
from sweep.outputs.migrations import Selections, migrate, scores_of
from sweep.outputs.result import DatasetSummary, Result
from sweep.plan import Identity
from sweep.plan.arms import make_arms
from sweep.plan.grid import Grid
from sweep.scores import Scores
from sweep.trials.results import Cell, TrialResult


class Finished(NamedTuple):
    folder: RunFolder
    result: Result
    best: TestedModel
    saved: TestedModel
    dataset: Dataset
    restored: Dataset | None
    scored: Mapping[str, Scores]
    selection: Selections
    """The names of the frames that a trial trained on."""

    def dataset_of(self, kind: str) -> Dataset:
        return self.restored if kind == "restored" and self.restored else self.dataset

    def records(self, trial: TrialResult | TestedModel) -> Records:
        return self.folder.records(trial.training, self.dataset_of(trial.arm))

    def cell(self, identity: Identity) -> Cell:
        """In the winning recipe."""
        cells = {
            cell.first.identity.in_any_recipe: cell for cell in winning_cells(self.result.trials)
        }
        return cells[identity.in_any_recipe]

    def kept_at(self, measure: str, bt: float) -> set[str]:
        """The training frames of the sweep's own arm with this threshold, or else of a new one."""
        with suppress(KeyError):
            return self.selection(self.cell(Identity("filtered", measure, bt)).first)
        grid = Grid((Decimal(bt),), in_percent=False)
        (arm,) = make_arms(self.dataset, [self.scored[measure]], grid, control=False)
        return {frame.name for frame in arm.training_set(0)}


def open_finished(path: Path, images: Path | None = None) -> Finished:
    """`images` is where the dataset's folder is now, if it has moved."""
    folder = RunFolder.open(path)
    document, file = folder.result(), path / RESULT
    if document.get("best", "damaged") is None:
        raise InputError(
            f"The sweep in {path} named no winner. Run its command again to finish it."
        )
    with reading(file, AGAIN):
        summary = msgspec.convert(document["dataset"], DatasetSummary)
    dataset = folder.annotations(summary.split_fingerprints, images or Path(summary.root))
    scored = scores_of(document, folder, dataset)
    with reading(file, AGAIN):
        document, selection = migrate(document, folder, dataset)
        result = msgspec.convert(document, Result)
        assert result.best and result.saved and result.verdict and result.advice
    restored = None
    if other := result.restored:
        root = images or Path(other.root)
        restored = folder.annotations(other.split_fingerprints, root, restored=True)
    by_measure = {scores.measure: scores for scores in scored}
    finished = Finished(
        folder, result, result.best, result.saved, dataset, restored, by_measure, selection
    )
    with reading(file, AGAIN):
        assert all(finished.cell(model.identity).aps for model in (result.best, result.saved))
        assert result.advice.measure in by_measure
    return finished
