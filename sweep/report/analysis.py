"""The tables that only the report has: what each cut removes, and AP by blur band."""

from itertools import pairwise

import numpy as np

from blur.support.table import Table
from detector.data.dataset import Dataset, count_boxes
from sweep.records import SplitKey
from sweep.result import Result
from sweep.run_folder import RunFolder
from sweep.tables import by_threshold

_BANDS = 4


def removed_table(result: Result, dataset: Dataset) -> Table:
    train = dataset.splits["train"]
    trials = [cell[0] for cell in by_threshold(result).values()]
    boxes = count_boxes(train)
    counts = [
        ("images", len(train), [trial["train_images"] for trial in trials]),
        (
            "  with no box",
            sum(not f.objects for f in train),
            [t["train_empty_images"] for t in trials],
        ),
        *((f"{n} boxes", boxes[n], [t["train_boxes"][n] for t in trials]) for n in sorted(boxes)),
    ]
    rows = [
        [label, *(f"{total - kept:,} ({1 - kept / total:.0%})" if total else "0" for kept in row)]
        for label, total, row in counts
    ]
    return Table("What each cut removes", ["", *(f"BT={trial['bt']}" for trial in trials)], rows)


def bands_table(result: Result, dataset: Dataset, folder: RunFolder, val: SplitKey) -> Table:
    """The mean AP over seeds, in quarters of the validation frames by score."""
    assert result["best"] and result["verdict"]
    scores = np.array([frame.score for frame in dataset.splits["val"]])
    edges = [*np.unique(np.quantile(scores, np.arange(_BANDS) / _BANDS, method="lower")), np.inf]
    bands = np.array([(low <= scores) & (scores < high) for low, high in pairwise(edges)], np.int32)

    cells = by_threshold(result)
    full_size = len(dataset.splits["train"])
    unfiltered = next(
        (bt for bt, cell in cells.items() if cell[0]["train_images"] == full_size), None
    )
    roles = {"winner": result["best"]["bt"], "unfiltered": unfiltered}
    if result["best"]["bt"] == unfiltered:
        roles["best filtering"] = result["verdict"]["bt"]
    rows = [["frames", *map(str, bands.sum(axis=1))]]
    for bt in dict.fromkeys(bt for bt in roles.values() if bt is not None):
        matches = (folder.records(trial["training"]).evaluation(val).matches for trial in cells[bt])
        aps = np.mean([of_seed.ap(bands) for of_seed in matches], axis=0)
        label = f"BT={bt} ({', '.join(role for role in roles if roles[role] == bt)})"
        rows.append([label, *("no boxes" if np.isnan(ap) else f"{ap:.2f}" for ap in aps)])
    header = [
        f"{low:.1f} and up" if high == np.inf else f"{low:.1f} to {high:.1f}"
        for low, high in pairwise(edges)
    ]
    return Table("Validation AP by blur score, blurriest first", ["", *header], rows)
