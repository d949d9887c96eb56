"""The contact sheet: training frames from the lowest score up, cut at each threshold."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from markupsafe import Markup

from blur.support.table import Table
from blur.support.values import grouped
from detector.data.dataset import Dataset
from sweep.outputs.comparisons import Comparison, comparisons
from sweep.outputs.result import Result
from sweep.report.analysis import removed_table, spread_over
from sweep.report.charts import score_histogram
from sweep.report.pictures import Picture, PictureMaker
from sweep.scores import Scores

_MOST_FRAMES, _MOST_BANDS, _SIZE = 20, 5, 420


class Band(NamedTuple):
    heading: str
    pictures: list[Picture]


class Sheet(NamedTuple):
    """Of one measure."""

    measure: str
    is_of_blur: bool
    histogram: Markup
    removed: Table
    bands: list[Band]


def contact_sheets(
    result: Result, dataset: Dataset, scored: Mapping[str, Scores], maker: PictureMaker | None
) -> Iterator[Sheet]:
    cuts = {cut.measure: cut for cut in comparisons(result) if cut.measure}
    for measure, cut in cuts.items():
        scores, share = scored[measure], _MOST_FRAMES // len(cuts)
        yield Sheet(
            measure,
            scores.is_of_blur,
            score_histogram(scores.of(dataset.splits["train"]), cut, is_of_blur=scores.is_of_blur),
            removed_table(dataset, cut),
            list(_bands(dataset, scores, cut, maker, share)) if maker and share > 1 else [],
        )


def _bands(
    dataset: Dataset, scores: Scores, cut: Comparison, maker: PictureMaker, frames_in_all: int
) -> Iterator[Band]:
    """Each shows its lowest and its highest frame, which lie on either side of a threshold."""
    train = dataset.splits["train"]
    scored = (f._replace(score=scores.by_name[f.name]) for f in train if f.name in scores.by_name)
    frames = sorted(scored, key=lambda frame: frame.score)
    candidates = (
        condition.first for condition in cut.conditions if condition.first.role == "candidate"
    )
    distinct = [same[0] for same in grouped(candidates, lambda t: t.train_images).values()]
    trials = spread_over(distinct, min(_MOST_BANDS, frames_in_all // 2) - 1)
    each, start = min(8, frames_in_all // (len(trials) + 1)), 0
    for trial in trials:
        end = len(train) - trial.train_images
        verb = "also drops" if start else "drops"
        heading = (
            f"{trial.identity.label} {verb} these: {end / len(train):.0%} of the frames in all"
        )
        yield Band(heading, maker.pictures(spread_over(frames[start:end], each), _SIZE, crops=True))
        start = end
    kept = spread_over(frames[start:], each)
    yield Band(
        "These are kept" if trials else "All frames", maker.pictures(kept, _SIZE, crops=True)
    )
