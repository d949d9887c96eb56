"""The tables that only the report has: what each cut removes, and AP by blur band."""

from itertools import pairwise

import numpy as np

from blur.support.table import Table
from detector.data.dataset import count_rows, tally
from sweep.outputs.finished import Finished
from sweep.outputs.tables import subset_counts

_BANDS = 4


def removed_table(run: Finished) -> Table:
    whole = count_rows(*tally(run.dataset.splits["train"], run.dataset.trained_classes))
    columns = {
        heading: {
            row: f"{total - kept[row]:,} ({1 - kept[row] / total:.0%})" if total else "0"
            for row, total in whole.items()
        }
        for heading, kept in subset_counts(run.result).items()
    }
    return Table.of_columns("What each cut removes", columns)


def bands_table(run: Finished) -> Table:
    """The mean AP over seeds, in quarters of the validation frames by score."""
    scores = np.array([frame.score for frame in run.dataset.splits["val"]])
    edges = [*np.unique(np.quantile(scores, np.arange(_BANDS) / _BANDS, method="lower")), np.inf]
    bands = np.array([(low <= scores) & (scores < high) for low, high in pairwise(edges)], np.int32)

    cells, verdict = run.result.cells(), run.result.verdict
    if run.winner.first.role == "baseline":
        shown = [("winner, unfiltered", run.winner)]
        shown += [("best filtering", c) for c in cells if verdict and c.first.bt == verdict.bt]
    else:
        shown = [("winner", run.winner)]
        shown += [("unfiltered", cell) for cell in cells if cell.first.role == "baseline"][:1]
    rows = [["frames", *map(str, bands.sum(axis=1))]]
    for label, cell in shown:
        matches = (run.folder.records(key, run.dataset).matches("val") for key in cell.keys)
        aps = np.mean([of_seed.ap(bands) for of_seed in matches], axis=0)
        figures = ("no boxes" if np.isnan(ap) else f"{ap:.2f}" for ap in aps)
        rows.append([f"BT={cell.first.bt} ({label})", *figures])
    header = [
        f"{low:.1f} and up" if high == np.inf else f"{low:.1f} to {high:.1f}"
        for low, high in pairwise(edges)
    ]
    return Table("Validation AP by blur score, blurriest first", ["", *header], rows)
