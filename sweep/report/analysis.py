"""What only the report works out: each change's gain, what it removes, and AP by blur band."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from blur.measures import LAPLACIAN
from blur.support.table import Table
from detector.data.dataset import Dataset, count_rows, tally
from sweep.choice.verdict import finding_of
from sweep.choice.winner import winning_conditions
from sweep.outputs.comparisons import Comparison
from sweep.outputs.finished import Finished
from sweep.outputs.tables import subset_counts
from sweep.plan import Identity
from sweep.remedies import REMEDIES
from sweep.trials.results import distinct_conditions

Item = TypeVar("Item")
_BANDS, _MOST_GAINS = 4, 12


class Gain(NamedTuple):
    change: str
    detail: str
    gain: float
    interval: tuple[float, float] | None
    is_rough: bool
    """Whether the verdict does not rest on it."""

    @property
    def finding(self) -> str:
        return finding_of(*self.interval) if self.interval else "untested"


def spread_over(items: Sequence[Item], most: int) -> list[Item]:
    """At even distances, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]


def gains(run: Finished) -> list[Gain]:
    """Of the finished candidates. Of very many, the leader and a spread of the others."""
    verdict = run.result.verdict
    conditions = [condition for condition in winning_conditions(run.result.trials) if condition.aps]
    assert verdict
    if not (
        baseline := next(
            (condition for condition in conditions if condition.first.role == "baseline"), None
        )
    ):
        return []
    distinct = distinct_conditions(
        condition for condition in conditions if condition.first.role == "candidate"
    )
    shown, found = spread_over(distinct, _MOST_GAINS), []
    known = {c.identity: c for c in (*verdict.screened_out, *verdict.candidates)}
    for condition in distinct:
        trial, identity = condition.first, condition.first.identity.in_any_recipe
        if condition not in shown and identity != verdict.leader:
            continue
        share = 1 - trial.train_images / baseline.first.train_images
        change = f"Drop {share:.{0 if share >= 0.01 else 1}%}"
        change = REMEDIES[trial.arm].name.capitalize() if identity.is_remedy else change
        detail = "" if identity.is_remedy else identity.label
        if candidate := known.get(identity):
            found.append(
                Gain(
                    change,
                    detail,
                    candidate.gain,
                    (candidate.low, candidate.high),
                    candidate not in verdict.candidates,
                )
            )
        else:
            gain = condition.mean - float(np.mean(baseline.aps[: len(condition.aps)]))
            is_leader = identity == verdict.leader and verdict.gain is not None
            found.append(Gain(change, detail, verdict.gain or 0 if is_leader else gain, None, True))
    return found


def removed_table(dataset: Dataset, comparison: Comparison) -> Table:
    whole = count_rows(*tally(dataset.splits["train"], dataset.trained_classes))
    columns = {
        heading: {
            row: f"{total - kept[row]:,} ({1 - kept[row] / total:.0%})" if total else "0"
            for row, total in whole.items()
        }
        for heading, kept in subset_counts(comparison).items()
    }
    return Table.of_columns(f"What each cut removes{comparison.title_end}", columns)


def _trained(identity: Identity) -> str:
    return identity.label if identity.is_remedy else f"trained at {identity.label}"


def bands_table(run: Finished) -> Table:
    """The mean AP over seeds, in quarters of the validation frames by score."""
    assert run.result.advice and run.result.verdict
    val, advised = run.dataset.splits["val"], run.scored[run.result.advice.measure]
    scores = np.array(advised.of(val) if advised.of_new_frames else [f.score for f in val])
    edges = [*np.unique(np.quantile(scores, np.arange(_BANDS) / _BANDS, method="lower")), np.inf]
    bands = np.array([(low <= scores) & (scores < high) for low, high in pairwise(edges)], np.int32)

    saved, leader = run.condition(run.saved.identity), run.result.verdict.leader
    if saved.first.role == "baseline":
        shown = [("saved", saved)]
        shown += [("best candidate", run.condition(leader))] if leader else []
    else:
        baselines = [c for c in winning_conditions(run.result.trials) if c.first.role == "baseline"]
        shown = [("saved", saved), *(("unfiltered", condition) for condition in baselines[:1])]
    rows = [["frames", *map(str, bands.sum(axis=1))]]
    for label, condition in shown:
        matches = (run.stored.val_matches(run.records(trial)) for trial in condition.trials)
        aps = np.mean([of_seed.ap(bands) for of_seed in matches], axis=0)
        figures = ("no boxes" if np.isnan(ap) else f"{ap:.2f}" for ap in aps)
        rows.append([f"{label} ({_trained(condition.first.identity)})", *figures])
    header = [
        f"{low:.1f} and up" if high == np.inf else f"{low:.1f} to {high:.1f}"
        for low, high in pairwise(edges)
    ]
    measure = advised.of_new_frames or LAPLACIAN
    return Table(f"Mean AP on the validation frames, by their {measure} score", ["", *header], rows)
