"""The paper's Tables 2 to 4, from a result, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from blur.support.table import Table
from detector.data.dataset import count_rows
from detector.metrics.coco import Metrics
from sweep.final_test import TestedModel
from sweep.outputs.comparisons import Comparison
from sweep.outputs.result import Result
from sweep.plan import Identity
from sweep.scores.correlations import WORDS
from sweep.trials.results import TrialResult, cells_of


def subset_counts(comparison: Comparison) -> dict[str, dict[str, int]]:
    return {
        comparison.heading(t): count_rows(t.train_images, t.train_empty_images, t.train_boxes)
        for t in (cell.first for cell in comparison.cells)
    }


def subsets_table(result: Result, comparison: Comparison) -> Table:
    columns = subset_counts(comparison)
    for cell in comparison.cells:
        length = {"steps": cell.first.steps, "epochs": cell.first.epochs}
        columns[comparison.heading(cell.first)] |= {name: n for name, n in length.items() if n}
    return _table(result, f"Table 2. The training set at each threshold{comparison.aside}", columns)


def validation_table(result: Result, comparison: Comparison) -> Table:
    cells, heading = comparison.cells, comparison.heading
    seeds = sorted({len(cell.trials) for cell in cells})
    labels = _figures(next(trial.val for trial in result.trials if trial.val))
    columns = {heading(cell.first): _means(cell.trials, list(labels)) for cell in cells}

    def add_row(label: str, trials: Sequence[TrialResult]) -> None:
        columns[heading(trials[0])][label] = _means(trials, ["AP"])["AP"]

    for trial in (trial for cell in cells for trial in cell.trials if seeds != [1]):
        is_screening = any(cell.fresh for cell in cells) and not trial.fresh
        add_row(f"AP, seed {trial.seed}{' (screening)' * is_screening}", [trial])
    for cell in comparison.controls:
        add_row("AP, random control", cell.trials)
    arms = {cell.first.identity.in_any_recipe for cell in cells}
    for cell in cells_of(t for t in result.trials if t.varied and t.identity.in_any_recipe in arms):
        varied = ", ".join(f"{name}={value}" for name, value in cell.first.varied.items())
        add_row(f"AP with {varied}", cell.trials)
    of_seeds = "" if seeds == [1] else f", the mean of {' or '.join(map(str, seeds))} seeds"
    return _table(result, f"Table 3. Validation AP{comparison.aside}{of_seeds}", columns)


def measures_table(result: Result) -> Table:
    columns = {
        measure: {WORDS[name]: "-" if r is None else f"{r:+.2f}" for name, r in found.items()}
        for measure, found in result.measures.items()
    }
    return _table(result, "What each score goes with (rank correlation; 0 is not at all)", columns)


def winner_table(result: Result, best: TestedModel, saved: TestedModel) -> Table:
    models, title = {"": best}, f"Table 4. The winner, {best.identity.label}, seed {best.seed}"
    if saved.model != best.model:
        models = {"winner's ": best, "saved model's ": saved}
        title += f", and the saved model, {saved.identity.label}"
    columns = {
        whose + split: {label: f"{ap:.2f}" for label, ap in _figures(metrics).items()}
        for whose, model in models.items()
        for split, metrics in (("val", model.val), ("test", model.test))
        if metrics
    }
    return _table(result, title, columns)


def skipping_table(result: Result, measure: str) -> Table:
    columns = {
        Identity("filtered", measure, at.bt).label: {
            "frames skipped": at.frames,
            "  with a box": at.frames_with_boxes,
            "AP": f"{at.ap:.2f}",
        }
        for at in result.skipping
    }
    return _table(
        result,
        "What skipping the frames below a threshold would cost the saved model, on validation",
        columns,
    )


def _figures(metrics: Metrics) -> dict[str, float]:
    by_class = {f"AP, {name}": ap for name, ap in metrics["per_class"].items()}
    return {"AP": metrics["ap"], "AP50": metrics["ap50"], "AP75": metrics["ap75"], **by_class}


def _means(trials: Sequence[TrialResult], labels: Sequence[str]) -> dict[str, str]:
    if unfinished := [trial for trial in trials if not trial.val]:
        return dict.fromkeys(labels, unfinished[0].status)
    figures = [_figures(trial.val) for trial in trials if trial.val]
    return {label: f"{fmean(seed[label] for seed in figures):.2f}" for label in labels}


def _table(result: Result, title: str, columns: Mapping[str, Mapping[str, object]]) -> Table:
    return Table.of_columns(
        f"{title} (synthetic data)" if result.dataset.synthetic else title, columns
    )
