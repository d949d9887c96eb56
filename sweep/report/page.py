"""Filling the templates: the report from a finished run, and the contact sheet from a plan."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from blur.pages import claim_sheet, render, save_sheet
from blur.support.console import echo
from detector.data.dataset import Dataset
from detector.data.loading import split_table
from detector.data.problems import Kind
from sweep.choice.winner import winning_conditions
from sweep.outputs import tables, text
from sweep.outputs.comparisons import comparisons
from sweep.outputs.finished import Finished
from sweep.outputs.result import Result
from sweep.report import analysis, charts
from sweep.report.mistakes import examples
from sweep.report.pictures import PictureMaker
from sweep.report.sheet import contact_sheets
from sweep.scores import Scores
from sweep.trials.results import distinct_conditions

_MOST_CURVES = 40


class Page(NamedTuple):
    html: str
    unreadable: list[str]
    """Each frame that it should show and cannot, with the cause."""


def render_report(run: Finished, *, pictures: bool) -> Page:
    result, maker = run.result, PictureMaker(run.dataset.root)
    assert result.advice
    compared, curves = comparisons(result), list(_curves(run))[:_MOST_CURVES]
    aps = [ap for condition in winning_conditions(result.trials) for ap in condition.aps]
    gains = analysis.gains(run)
    html = _render(
        "report",
        result,
        run.scored.values(),
        name=run.folder.path.name,
        gains=gains,
        gain_chart=charts.gain_chart(gains) if gains else None,
        verdict_notes=text.verdict_notes(result),
        remedy_notes=text.remedy_notes(result),
        sheets=list(contact_sheets(result, run.dataset, run.scored, maker if pictures else None)),
        which_model=text.which_model_is_saved(result),
        model_notes=text.model_notes(result, run.saved),
        examples=examples(run, maker) if pictures else {},
        bands_table=analysis.bands_table(run),
        skipping_table=tables.skipping_table(result, result.advice.measure),
        dataset_table=split_table(run.dataset, result.dataset.format),
        problems={Kind[kind].value: n for kind, n in result.dataset.problem_counts.items()},
        subsets_tables=[tables.subsets_table(result, cut) for cut in compared if cut.measure],
        validation_tables=[tables.validation_table(result, each) for each in compared],
        ap_charts=[charts.ap_chart(each, aps) for each in compared],
        evidence_table=tables.evidence_table(result),
        models_table=tables.models_table(result, run.best, run.saved),
        curve_charts=[
            charts.curve_chart(curves, field, name)
            for field, name in (("loss", "training loss"), ("val_ap", "validation AP"))
            if any(curve.loss for curve in curves)
        ],
    )
    return Page(html, sorted(maker.unreadable))


def write_sheet(path: Path, planned: Result, dataset: Dataset, scored: Sequence[Scores]) -> None:
    claim_sheet(path)
    by_measure = {scores.measure: scores for scores in scored}
    sheets = list(contact_sheets(planned, dataset, by_measure, PictureMaker(dataset.root)))
    save_sheet(path, _render("sheet", planned, scored, name=dataset.root.name, sheets=sheets))
    echo(f"Wrote the contact sheet to {path}.")


def _render(template: str, result: Result, scored: Iterable[Scores], **values: Any) -> str:
    return render(
        __package__,
        template,
        result=result,
        synthetic=result.dataset.synthetic,
        measures_table=tables.measures_table(result),
        measure_notes=text.measure_notes(result, scored),
        **values,
    )


def _curves(run: Finished) -> Iterator[charts.Curves]:
    """Those with the most seeds come first, since a chart has room for only a few arms."""
    conditions = (
        condition
        for condition in winning_conditions(run.result.trials)
        if condition.first.role != "control"
    )
    for condition in distinct_conditions(
        sorted(conditions, key=lambda condition: -len(condition.trials))
    ):
        for trial in condition.trials:
            records = run.records(trial)
            if history := records.history() if trial.val else records.stopped_history():
                val_ap = history.val_curve(run.dataset_of(trial.arm), trial.val)
                yield charts.Curves(trial.identity.label, history.loss, val_ap)
