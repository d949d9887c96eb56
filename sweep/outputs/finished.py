"""Opening a finished run from its folder alone, whichever release wrote it."""

from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from blur.support.errors import InputError
from blur.support.stored import reading
from detector.data.dataset import Dataset
from detector.recipe import Recipe
from sweep.choice.advice import Evidence, advise
from sweep.choice.verdict import Verdict
from sweep.final_test import Best
from sweep.folder import AGAIN, RESULT, RunFolder
from sweep.outputs.result import DatasetSummary, Result
from sweep.outputs.sentences import model_words
from sweep.plan.arms import make_arms
from sweep.plan.grid import Grid
from sweep.scores import LAPLACIAN, score_frames
from sweep.trials.results import Cell, TrialResult

Selections = Callable[[TrialResult], set[str]]


class Finished(NamedTuple):
    folder: RunFolder
    result: Result
    best: Best
    dataset: Dataset
    selection: Selections
    """The names of the frames that a trial trained on."""

    @property
    def winner(self) -> Cell:
        return {cell.first.bt: cell for cell in self.result.cells()}[self.best.bt]

    def kept_at(self, bt: float) -> set[str]:
        """The training frames of the sweep's own arm with this threshold, or else of a new one."""
        for cell in self.result.cells():
            if cell.first.bt == bt:
                return self.selection(cell.first)
        (arm,) = make_arms(
            self.dataset, score_frames(self.dataset), Grid((Decimal(bt),), False), control=False
        )
        return {frame.name for frame in arm.training_set(0)}


def stored_selections(folder: RunFolder) -> Selections:
    return lambda trial: folder.selection(trial.selection)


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
    with reading(file, AGAIN):
        selection = stored_selections(folder)
        if document["format"] == 1:
            document, selection = _from_format_1(document, dataset)
        result = msgspec.convert(document, Result)
        assert result.best and result.verdict and result.advice
        finished = Finished(folder, result, result.best, dataset, selection)
        assert finished.winner.aps
    return finished


def _from_format_1(old: dict[str, Any], dataset: Dataset) -> tuple[dict[str, Any], Selections]:
    """It stored no role, selection or advice, and its warm-up as asked for and not as used."""
    grid = Grid(tuple(Decimal(trial["bt"]) for trial in old["trials"]), in_percent=False)
    scores = score_frames(dataset)
    arms = {(arm.kind, arm.bt): arm for arm in make_arms(dataset, scores, grid, control=True)}
    trials = [
        t | {"role": arms[t["arm"], t["bt"]].role, "measure": LAPLACIAN} for t in old["trials"]
    ]
    base, full = Recipe(**old["recipe"]), len(dataset.splits["train"])
    won = base.changed(**{"weight_decay": base.weight_decay} | old["best"].get("varied", {}))
    recipes = {"recipe": base.on(full).as_dict(), "best_recipe": won.on(full).as_dict()}
    leader = {"arm": "filtered", "measure": LAPLACIAN}
    val = dataset.splits["val"]
    units = {f.group if old["verdict"].get("resampled") == "groups" else f.id for f in val}
    verdict = msgspec.convert(old["verdict"] | leader | {"units": len(units)}, Verdict)
    model = model_words(old["preset"], won.as_dict(), dataset.synthetic)
    evidence = Evidence(verdict, msgspec.convert(trials, list[TrialResult]), dataset, 0, model)
    added = {"advice": advise(evidence, None, old["preset"]), "skipping": [], "estimate": None}
    return (
        old
        | recipes
        | added
        | {"trials": trials, "best": old["best"] | leader, "verdict": verdict},
        lambda trial: {frame.name for frame in arms[trial.arm, trial.bt].training_set(trial.seed)},
    )
