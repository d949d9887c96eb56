"""Opening a finished run from its folder alone, whichever release wrote it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from blur.measures import LAPLACIAN
from blur.support.errors import InputError
from blur.support.stored import reading
from detector.data.dataset import Dataset
from detector.recipe import Recipe
from sweep.choice.advice import Evidence, advise
from sweep.choice.verdict import Candidate, Verdict
from sweep.final_test import Best
from sweep.folder import AGAIN, RESULT, RunFolder
from sweep.folder.records import Records
from sweep.outputs.comparisons import winning_cells
from sweep.outputs.result import DatasetSummary, Result
from sweep.outputs.sentences import model_words
from sweep.plan import Identity
from sweep.plan.arms import make_arms
from sweep.plan.grid import Grid
from sweep.scores import Scores, score_frames
from sweep.trials.results import Cell, TrialResult

Selections = Callable[[TrialResult], set[str]]


class Finished(NamedTuple):
    folder: RunFolder
    result: Result
    best: Best
    dataset: Dataset
    restored: Dataset | None
    scored: Mapping[str, Scores]
    selection: Selections
    """The names of the frames that a trial trained on."""

    def dataset_of(self, kind: str) -> Dataset:
        return self.restored if kind == "restored" and self.restored else self.dataset

    def records(self, trial: TrialResult | Best) -> Records:
        return self.folder.records(trial.training, self.dataset_of(trial.arm))

    def cell(self, identity: Identity) -> Cell:
        """In the winning recipe."""
        cells = {cell.first.identity.in_any_recipe: cell for cell in winning_cells(self.result)}
        return cells[identity.in_any_recipe]

    def kept_at(self, measure: str, bt: float) -> set[str]:
        """The training frames of the sweep's own arm with this threshold, or else of a new one."""
        with suppress(KeyError):
            return self.selection(self.cell(Identity("filtered", measure, bt)).first)
        grid = Grid((Decimal(bt),), in_percent=False)
        (arm,) = make_arms(self.dataset, [self.scored[measure]], grid, control=False)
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
    is_first_format = document["format"] == 1
    scored = score_frames(dataset) if is_first_format else folder.scores()
    with reading(file, AGAIN):
        selection = stored_selections(folder)
        if is_first_format:
            document, selection = _from_format_1(document, dataset, scored)
        result = msgspec.convert(document, Result)
        assert result.best and result.verdict and result.advice
    restored = None
    if other := result.restored:
        root = images or Path(other.root)
        restored = folder.annotations(other.split_fingerprints, root, restored=True)
    by_measure = {scores.measure: scores for scores in scored}
    finished = Finished(folder, result, result.best, dataset, restored, by_measure, selection)
    with reading(file, AGAIN):
        assert finished.cell(result.best.identity).aps and result.advice.measure in by_measure
    return finished


def _from_format_1(
    old: dict[str, Any], dataset: Dataset, scores: Sequence[Scores]
) -> tuple[dict[str, Any], Selections]:
    """It stored no role, selection or advice, and its warm-up as asked for and not as used."""
    grid = Grid(tuple(Decimal(trial["bt"]) for trial in old["trials"]), in_percent=False)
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
    rows = old["verdict"].get("by_threshold", [])
    added = {
        "units": len(units),
        "candidates": [Candidate("filtered", LAPLACIAN, *r) for r in rows],
    }
    verdict = msgspec.convert(old["verdict"] | leader | added, Verdict)
    model = model_words(old["preset"], won.as_dict(), dataset.synthetic)
    evidence = Evidence(verdict, msgspec.convert(trials, list[TrialResult]), dataset, 0, model)
    added = {"advice": advise(evidence, None, old["preset"]), "skipping": [], "measures": {}}
    added |= {"estimate": None, "restored": None}
    return (
        old
        | recipes
        | added
        | {"trials": trials, "best": old["best"] | leader, "verdict": verdict},
        lambda trial: {frame.name for frame in arms[trial.arm, trial.bt].training_set(trial.seed)},
    )
