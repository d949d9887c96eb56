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
from sweep.choice.winner import winning_conditions
from sweep.final_test import TestedModel
from sweep.folder import AGAIN, RESULT, RunFolder
from sweep.folder.records import Records
from sweep.outputs.migrations import Stored, migrate, scores_of
from sweep.outputs.result import DatasetSummary, Result
from sweep.plan import Identity
from sweep.plan.arms import make_arms
from sweep.plan.grid import Grid
from sweep.scores import Scores
from sweep.trials.results import Condition, TrialResult


class Finished(NamedTuple):
    folder: RunFolder
    result: Result
    best: TestedModel
    saved: TestedModel
    dataset: Dataset
    remedy_frames: Mapping[str, Dataset]
    scored: Mapping[str, Scores]
    stored: Stored

    def dataset_of(self, kind: str) -> Dataset:
        return self.remedy_frames.get(kind, self.dataset)

    def records(self, trial: TrialResult | TestedModel) -> Records:
        return self.folder.records(trial.training, self.dataset_of(trial.arm))

    def condition(self, identity: Identity) -> Condition:
        """In the winning recipe."""
        conditions = {
            condition.first.identity.in_any_recipe: condition
            for condition in winning_conditions(self.result.trials)
        }
        return conditions[identity.in_any_recipe]

    def kept_at(self, measure: str, bt: float) -> set[str]:
        """The training frames of the sweep's own arm with this threshold, or else of a new one."""
        with suppress(KeyError):
            return self.stored.selection(self.condition(Identity("filtered", measure, bt)).first)
        grid = Grid((Decimal(bt),), in_percent=False)
        (arm,) = make_arms(self.dataset, [self.scored[measure]], grid, control=False)
        return {frame.name for frame in arm.training_set(0)}


def open_finished(path: Path, images: Path | None = None) -> Finished:
    """`images` is where the dataset's folder is now, if it has moved."""
    return read_finished(RunFolder.open(path), images)


def read_finished(folder: RunFolder, images: Path | None = None) -> Finished:
    document, path = folder.result(), folder.outputs
    file = f"{path}/{RESULT}"
    if document.get("best", "damaged") is None:
        raise InputError(
            f"The sweep in {path} named no winner. Run its command again to finish it."
        )
    with reading(file, AGAIN):
        summary = msgspec.convert(document["dataset"], DatasetSummary)
    dataset = folder.annotations(summary.split_fingerprints, images or Path(summary.root))
    scored = scores_of(document, folder, dataset)
    with reading(file, AGAIN):
        document, stored = migrate(document, folder, dataset)
        result = msgspec.convert(document, Result)
        assert result.best and result.saved and result.verdict and result.advice
    remedy_frames = {
        kind: folder.annotations(frames.split_fingerprints, images or Path(frames.root), kind)
        for kind, frames in result.remedy_frames.items()
    }
    by_measure = {scores.measure: scores for scores in scored}
    finished = Finished(
        folder, result, result.best, result.saved, dataset, remedy_frames, by_measure, stored
    )
    with reading(file, AGAIN):
        assert all(finished.condition(model.identity).aps for model in (result.best, result.saved))
        assert result.advice.measure in by_measure
    return finished
