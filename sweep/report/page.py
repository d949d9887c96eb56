"""Filling the report's template from a run folder."""

import jinja2

from blur.support.command import printable
from blur.support.files import write_bytes
from detector.data.dataset import Dataset
from detector.data.loading import split_table
from detector.data.problems import Kind
from sweep.records import History, SplitKey
from sweep.report import analysis, charts, gallery
from sweep.result import REPORT_FILE, Result
from sweep.run_folder import RunFolder
from sweep.tables import by_threshold, subsets_table, validation_table, winner_table
from sweep.wording import verdict_notes, winner_notes


def write_report(folder: RunFolder, result: Result, dataset: Dataset, *, pictures: bool) -> None:
    page = render_report(folder, result, dataset, pictures=pictures)
    write_bytes(folder.path / REPORT_FILE, page.encode())


def render_report(folder: RunFolder, result: Result, dataset: Dataset, *, pictures: bool) -> str:
    best = result["best"]
    assert best
    val = SplitKey("val", result["dataset"]["split_fingerprints"]["val"])
    thresholds = list(by_threshold(result))
    val_predictions = folder.records(best["training"]).predictions_file(val)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sweep.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html.jinja").render(
        name=folder.path.name,
        result=result,
        verdict_notes=list(verdict_notes(result)),
        winner_notes=list(winner_notes(result)),
        ap_chart=charts.ap_chart(result),
        curve_charts=charts.curve_charts(_curves(folder, result, val), val.fingerprint),
        histogram=charts.score_histogram([f.score for f in dataset.splits["train"]], thresholds),
        dataset_table=split_table(dataset, result["dataset"]["format"]),
        subsets_table=subsets_table(result),
        validation_table=validation_table(result),
        winner_table=winner_table(result),
        removed_table=analysis.removed_table(result, dataset),
        bands_table=analysis.bands_table(result, dataset, folder, val),
        problems={Kind[kind].value: n for kind, n in result["dataset"]["problem_counts"].items()},
        pictures=pictures,
        borders=gallery.borders(dataset, thresholds) if pictures else [],
        detections=gallery.detections(dataset, folder, best, val_predictions) if pictures else {},
    )
    return printable(page)


def _curves(folder: RunFolder, result: Result, val: SplitKey) -> list[tuple[float, int, History]]:
    curves = []
    for bt, cell in by_threshold(result).items():
        for trial in cell:
            records = folder.records(trial["training"])
            history = records.history() if "val" in trial else records.stopped_history()
            if history and "val" in trial:
                history.val_ap.setdefault(val.fingerprint, []).append(
                    [history.step, trial["val"]["ap"]]
                )
            if history:
                curves.append((bt, trial["seed"], history))
    return curves
