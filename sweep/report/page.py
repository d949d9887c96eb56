"""Filling the report's template from a finished run."""

from collections.abc import Iterator
from typing import NamedTuple

import jinja2

from blur.support.console import printable
from detector.data.loading import split_table
from detector.data.problems import Kind
from sweep.outputs import tables, text
from sweep.outputs.comparisons import comparisons, winning_cells
from sweep.outputs.finished import Finished
from sweep.report import analysis, charts
from sweep.report.gallery import Gallery


class Page(NamedTuple):
    html: str
    troubles: list[str]
    """Each frame that it should show and cannot, with the cause."""


def render_report(run: Finished, *, pictures: bool) -> Page:
    result, gallery = run.result, Gallery(run)
    assert result.advice
    compared, train = comparisons(result), run.dataset.splits["train"]
    cuts = [(cut, run.scored[cut.measure]) for cut in compared if cut.measure]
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
        skipping_table=tables.skipping_table(result, result.advice.measure),
        verdict_notes=text.verdict_notes(result),
        winner_notes=text.winner_notes(result, run.best),
        compared=[
            (charts.ap_chart(result, c), tables.validation_table(result, c)) for c in compared
        ],
        remedy_notes=text.remedy_notes(result),
        measures_table=tables.measures_table(result),
        measure_notes=text.measure_notes(result),
        curve_charts=charts.curve_charts(list(_curves(run))),
        cuts=[
            (
                charts.score_histogram(scores.of(train), cut),
                analysis.removed_table(run, cut),
                gallery.borders(cut, scores) if pictures else [],
            )
            for cut, scores in cuts
        ],
        dataset_table=split_table(run.dataset, result.dataset.format),
        subsets_tables=[tables.subsets_table(result, cut) for cut, _ in cuts],
        winner_table=tables.winner_table(result, run.best),
        bands_table=analysis.bands_table(run),
        problems={Kind[kind].value: n for kind, n in result.dataset.problem_counts.items()},
        pictures=pictures,
        detections=gallery.detections() if pictures else {},
    )
    return Page(printable(html), gallery.troubles)


def _curves(run: Finished) -> Iterator[charts.Curves]:
    cells = (cell for cell in winning_cells(run.result) if cell.first.role != "control")
    for trial in (trial for cell in cells for trial in cell.trials):
        records = run.records(trial)
        if history := records.history() if trial.val else records.stopped_history():
            val_ap = history.val_curve(run.dataset_of(trial.arm), trial.val)
            yield charts.Curves(trial.identity.label, trial.seed, history.loss, val_ap)
