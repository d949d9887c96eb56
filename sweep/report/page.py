"""Filling the report's template from a finished run."""

from collections.abc import Iterator
from typing import NamedTuple

import jinja2

from blur.support.console import printable
from detector.data.loading import split_table
from detector.data.problems import Kind
from sweep.outputs import tables, text
from sweep.outputs.finished import Finished
from sweep.report import analysis, charts
from sweep.report.gallery import Gallery


class Page(NamedTuple):
    html: str
    troubles: list[str]
    """Each frame that it should show and cannot, with the cause."""


def render_report(run: Finished, *, pictures: bool) -> Page:
    result, gallery = run.result, Gallery(run)
    scores = [frame.score for frame in run.dataset.splits["train"]]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sweep.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template("page.html.jinja").render(
        name=run.folder.path.name,
        result=result,
        skipping_table=tables.skipping_table(result),
        verdict_notes=text.verdict_notes(result),
        winner_notes=text.winner_notes(result, run.best),
        ap_chart=charts.ap_chart(result),
        curve_charts=charts.curve_charts(list(_curves(run))),
        histogram=charts.score_histogram(scores, [cell.first.bt for cell in result.cells()]),
        dataset_table=split_table(run.dataset, result.dataset.format),
        subsets_table=tables.subsets_table(result),
        validation_table=tables.validation_table(result),
        winner_table=tables.winner_table(result, run.best),
        removed_table=analysis.removed_table(run),
        bands_table=analysis.bands_table(run),
        problems={Kind[kind].value: n for kind, n in result.dataset.problem_counts.items()},
        pictures=pictures,
        borders=gallery.borders() if pictures else [],
        detections=gallery.detections() if pictures else {},
    )
    return Page(printable(html), gallery.troubles)


def _curves(run: Finished) -> Iterator[charts.Curves]:
    for trial in (trial for cell in run.result.cells() for trial in cell.trials):
        records = run.folder.records(trial.training, run.dataset)
        if history := records.history() if trial.val else records.stopped_history():
            val_ap = history.val_curve(run.dataset, trial.val)
            yield charts.Curves(trial.bt, trial.seed, history.loss, val_ap)
