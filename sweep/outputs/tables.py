"""The paper's Tables 2 to 4, from a result, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from blur.support.console import counted
from blur.support.table import Table
from blur.support.values import grouped
from detector.data.dataset import count_rows
from detector.metrics.coco import Metrics
from sweep.choice.winner import finalists
from sweep.final_test import TestedModel
from sweep.outputs.comparisons import Comparison
from sweep.outputs.result import Result
from sweep.scores.correlations import WORDS
from sweep.trials.results import TrialResult, conditions_of


def subset_counts(comparison: Comparison, *, by_class: bool = True) -> dict[str, dict[str, int]]:
    return {
        comparison.heading(t): count_rows(
            t.train_images, t.train_empty_images, t.train_boxes if by_class else {}
        )
        for t in (condition.first for condition in comparison.conditions)
    }


def subsets_table(result: Result, comparison: Comparison, *, by_class: bool = True) -> Table:
    columns = subset_counts(comparison, by_class=by_class)
    for condition in comparison.conditions:
        length = {"steps": condition.first.steps, "epochs": condition.first.epochs}
        columns[comparison.heading(condition.first)] |= {name: n for name, n in length.items() if n}
    title = f"Table 2{comparison.letter}. The training set at each threshold{comparison.title_end}"
    return _table(result, title, columns)


def validation_table(result: Result, comparison: Comparison, *, by_class: bool = True) -> Table:
    """Without the fresh seeds, which only two arms have. `evidence_table` has those."""
    conditions, heading = comparison.conditions, comparison.heading
    seeds = max(len(condition.screening) for condition in conditions)
    labels = _figures(next(trial.val for trial in result.trials if trial.val), by_class)
    columns = {
        heading(condition.first): _means(condition.screening, list(labels))
        for condition in conditions
    }

    def add_row(label: str, trials: Sequence[TrialResult]) -> None:
        columns[heading(trials[0])][label] = _means(trials, ["AP"])["AP"]

    for trial in (trial for condition in conditions for trial in condition.screening if seeds > 1):
        add_row(f"AP, seed {trial.seed}", [trial])
    for condition in comparison.controls:
        add_row("AP, random control", condition.screening)
    arms = {condition.first.identity.in_any_recipe for condition in conditions}
    for condition in conditions_of(
        t for t in result.trials if t.varied and t.identity.in_any_recipe in arms
    ):
        varied = ", ".join(f"{name}={value}" for name, value in condition.first.varied.items())
        add_row(f"AP with {varied}", condition.screening)
    for first, *others in grouped(conditions, lambda condition: condition.first.training).values():
        for condition in others:
            columns[heading(condition.first)]["the same training as"] = heading(first.first)
    of_seeds = f", the mean of {seeds} seeds" if seeds > 1 else ""
    stage = " at screening" if any(trial.fresh for trial in result.trials) else ""
    title = f"Table 3{comparison.letter}. Validation AP{stage}{comparison.title_end}{of_seeds}"
    return _table(result, title, columns)


def evidence_table(result: Result) -> Table | None:
    """The two means that the gain is the difference of, and then each seed's validation AP."""
    verdict = result.verdict
    if not verdict or verdict.gain is None or not (identities := finalists(result.trials)):
        return None
    by_identity = {
        condition.first.identity: condition for condition in conditions_of(result.trials)
    }
    baseline, leader = (by_identity[identity] for identity in identities[:2])
    unfiltered = verdict.baseline_ap
    if unfiltered is None:
        unfiltered = fmean(trial.val["ap"] for trial in baseline.repeats if trial.val)
    frames = "held-out" if verdict.folds and not verdict.folds.overruled else "validation"
    mean = (
        f"Mean AP of {counted(len(leader.repeats), 'seed')} on {verdict.frames:,} {frames} frames"
    )
    rows = {mean: (unfiltered, unfiltered + verdict.gain)}
    for one, other in zip(baseline.trials, leader.trials, strict=False):
        if one.val and other.val:
            note = " (screening, not counted)" if leader.fresh and not other.fresh else ""
            rows[f"  seed {other.seed} on validation{note}"] = one.val["ap"], other.val["ap"]
    return Table(
        "The leading candidate, against keeping every frame",
        ["", "keep all", leader.first.identity.label, "gain"],
        [[label, f"{a:.2f}", f"{b:.2f}", f"{b - a:+.2f}"] for label, (a, b) in rows.items()],
    )


def measures_table(result: Result) -> Table:
    columns = {
        measure: {WORDS[name]: "-" if r is None else f"{r:+.2f}" for name, r in found.items()}
        for measure, found in result.measures.items()
    }
    return _table(result, "What each score goes with (rank correlation; 0 is not at all)", columns)


def models_table(
    result: Result, best: TestedModel, saved: TestedModel, *, by_class: bool = True
) -> Table:
    models = {"": saved}
    title = f"Table 4. The saved model, {saved.identity.label}, seed {saved.seed}"
    if saved.model != best.model:
        models = {"saved, ": saved, f"{best.identity.label}, ": best}
        title += f", and {best.identity.label}, whose validation AP was highest"
    columns = {
        whose + split: {label: f"{ap:.2f}" for label, ap in _figures(metrics, by_class).items()}
        for whose, model in models.items()
        for split, metrics in (("val", model.val), ("test", model.test))
        if metrics
    }
    return _table(result, title, columns)


def skipping_table(result: Result, measure: str) -> Table:
    columns = {
        f"skip below {at.bt}" if at.bt else "skip none": {
            "frames skipped": at.frames,
            "  with a box": at.frames_with_boxes,
            "AP": f"{at.ap:.2f}",
        }
        for at in result.skipping
    }
    return _table(
        result,
        f"The saved model's validation AP if it skips frames of a low {measure} score",
        columns,
    )


def _figures(metrics: Metrics, by_class: bool = True) -> dict[str, float]:
    classes = {f"AP, {name}": ap for name, ap in metrics["per_class"].items() if by_class}
    return {"AP": metrics["ap"], "AP50": metrics["ap50"], "AP75": metrics["ap75"], **classes}


def _means(trials: Sequence[TrialResult], labels: Sequence[str]) -> dict[str, str]:
    if unfinished := [trial for trial in trials if not trial.val]:
        return dict.fromkeys(labels, unfinished[0].status)
    figures = [_figures(trial.val) for trial in trials if trial.val]
    return {label: f"{fmean(seed[label] for seed in figures):.2f}" for label in labels}


def _table(result: Result, title: str, columns: Mapping[str, Mapping[str, object]]) -> Table:
    return Table.of_columns(
        f"{title} (synthetic data)" if result.dataset.synthetic else title, columns
    )
