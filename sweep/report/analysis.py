"""The tables that only the report has: what each cut removes, and AP by blur band."""

from itertools import pairwise

import numpy as np

from blur.measures import LAPLACIAN
from blur.support.table import Table
from detector.data.dataset import count_rows, tally
from sweep.outputs.comparisons import Comparison, winning_cells
from sweep.outputs.finished import Finished
from sweep.outputs.tables import subset_counts

_BANDS = 4


def removed_table(run: Finished, comparison: Comparison) -> Table:
    whole = count_rows(*tally(run.dataset.splits["train"], run.dataset.trained_classes))
    columns = {
        heading: {
            row: f"{total - kept[row]:,} ({1 - kept[row] / total:.0%})" if total else "0"
            for row, total in whole.items()
        }
        for heading, kept in subset_counts(comparison).items()
    }
    return Table.of_columns(f"What each cut removes{comparison.aside}", columns)


def bands_table(run: Finished) -> Table:
    """The mean AP over seeds, in quarters of the validation frames by score."""
    assert run.result.advice and run.result.verdict
    val, advised = run.dataset.splits["val"], run.scored[run.result.advice.measure]
    scores = np.array(advised.of(val) if advised.of_new_frames else [f.score for f in val])
    edges = [*np.unique(np.quantile(scores, np.arange(_BANDS) / _BANDS, method="lower")), np.inf]
    bands = np.array([(low <= scores) & (scores < high) for low, high in pairwise(edges)], np.int32)

    winner, leader = run.cell(run.best.identity), run.result.verdict.leader
    if winner.first.role == "baseline":
        shown = [("winner, unfiltered", winner)]
        shown += [("best candidate", run.cell(leader))] if leader else []
    else:
        baselines = [c for c in winning_cells(run.result) if c.first.role == "baseline"]
        shown = [("winner", winner), *(("unfiltered", cell) for cell in baselines[:1])]
    rows = [["frames", *map(str, bands.sum(axis=1))]]
    for label, cell in shown:
        matches = (run.records(trial).matches("val") for trial in cell.trials)
        aps = np.mean([of_seed.ap(bands) for of_seed in matches], axis=0)
        figures = ("no boxes" if np.isnan(ap) else f"{ap:.2f}" for ap in aps)
        rows.append([f"{cell.first.identity.label} ({label})", *figures])
    header = [
        f"{low:.1f} and up" if high == np.inf else f"{low:.1f} to {high:.1f}"
        for low, high in pairwise(edges)
    ]
    measure = advised.of_new_frames or LAPLACIAN
    return Table(f"Validation AP by {measure} score, blurriest first", ["", *header], rows)
