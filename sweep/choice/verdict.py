"""Whether the leading candidate beats the baseline by more than chance."""

from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from blur.support.values import grouped
from detector.data.dataset import Frames, count_boxes
from detector.metrics.matches import Matches
from sweep.choice import statistics
from sweep.choice.winner import choose_winner, finalists
from sweep.plan import Identity
from sweep.trials.results import Cell, Threshold, TrialResult

Finding = Literal["helps", "hurts", "no_clear_effect", "untested"]
Lack = Literal["seeds", "unfiltered", "filtering", "finished", "validation", "boxes", "learning"]
LEAST_UNITS, LEAST_BOXES, LEAST_AP = 5, 15, 1


class Gain(Struct, frozen=True):
    gain: float
    interval: tuple[float, float] | None


class Candidate(Struct, frozen=True):
    arm: str
    measure: str
    bt: Threshold
    gain: float
    low: float
    high: float

    @property
    def identity(self) -> Identity:
        return Identity(self.arm, self.measure, self.bt)


class Verdict(Struct, frozen=True, omit_defaults=True):
    finding: Finding
    gain: float | None
    interval: tuple[float, float] | None
    bt: Threshold | None
    """This, the arm and the measure are the leading candidate's, which the gain is of."""
    arm: str | None
    measure: str | None
    units: int
    """In the validation split."""
    lacks: Lack | None = None
    """Why it is untested."""
    over_control: Gain | None = None
    resampled: Literal["frames", "groups"] | None = None
    screened: bool = False
    from_validation: float | None = None
    """The share of the gain's variance that no number of seeds would remove."""
    candidates: list[Candidate] = []
    """Those that have as many seeds as the leader."""
    by_threshold: list[tuple[Threshold, float, float, float]] = []
    """The first measure's among them, each with its gain, low and high."""
    screened_out: list[Candidate] = []
    """The others, by their one seed. The finding does not rest on them."""
    sentence: str = ""

    @property
    def leader(self) -> Identity | None:
        if self.arm is None or self.measure is None or self.bt is None:
            return None
        return Identity(self.arm, self.measure, self.bt)


def validation_lack(val: Frames) -> Lack | None:
    """What keeps this split from ever giving a verdict."""
    with_boxes = [frame.unit_name for frame in val if frame.objects]
    if round(statistics.effective_count(with_boxes)) < LEAST_UNITS:
        return "validation"
    return "boxes" if count_boxes(val).total() < LEAST_BOXES else None


def judge(
    cells: Sequence[Cell],
    val: Frames,
    matches_of: Callable[[TrialResult], Matches],
    screened: bool = False,
) -> Verdict:
    """Within the winning recipe. If the first seed `screened` the arms, it is not in the gain."""
    recipe, units = choose_winner(cells).first.varied, [frame.unit_name for frame in val]
    same_recipe = (cell for cell in cells if cell.first.varied == recipe)
    # Arms that share their trainings count once.
    distinct = [same[0] for same in grouped(same_recipe, lambda cell: cell.keys[0]).values()]
    # Those that were stopped or screened out had their chance to look best, so they count.
    entered = [cell for cell in distinct if cell.first.role == "candidate"]
    verdict = Verdict("untested", None, None, None, None, None, len(set(units)))
    if not any(cell.first.role == "baseline" and cell.aps for cell in cells):
        return replace(verdict, lacks="unfiltered")
    if not (found := finalists(cells)):
        return replace(verdict, lacks="finished" if entered else "filtering")

    by_identity = {cell.first.identity: cell for cell in cells}
    baseline, leader, *controls = (by_identity[identity] for identity in found)
    counted = slice(1 if screened else 0, None)

    def gain_of(cell: Cell, other: Cell, part: slice = counted) -> float:
        return fmean(cell.aps[part]) - fmean(other.aps[part])

    first, seeds = leader.first, len(leader.aps[counted])
    verdict = replace(
        verdict,
        gain=gain_of(leader, baseline),
        bt=first.bt,
        arm=first.arm,
        measure=first.measure,
        screened=screened,
    )
    lacks = "seeds" if seeds == 1 else validation_lack(val)
    if lacks or max(leader.mean, baseline.mean) < LEAST_AP:
        over_control = Gain(gain_of(leader, controls[0]), None) if controls else None
        return replace(verdict, lacks=lacks or "learning", over_control=over_control)

    weights = statistics.resampling_weights(units)
    between_seeds = statistics.seed_variance([cell.aps for cell in distinct if cell.aps])

    @cache
    def resampled(identity: Identity, seed: int) -> statistics.Values:
        return matches_of(by_identity[identity].trials[seed]).ap(weights)

    def compare(cell: Cell, other: Cell) -> statistics.Estimate:
        part = counted if len(cell.aps) == len(other.aps) else slice(0, 1)
        own = range(len(cell.aps))[part]
        ours, theirs = ([resampled(c.first.identity, n) for n in own] for c in (cell, other))
        gains = np.mean(ours, axis=0) - np.mean(theirs, axis=0)
        return statistics.estimate(
            gain_of(cell, other, part),
            seeds=len(own),
            between_seeds=between_seeds,
            validation=statistics.validation_variance(gains, statistics.effective_count(units)),
            best_of=len(entered),
            recipes=len({repr(cell.first.varied) for cell in cells}),
        )

    _, low, high, from_validation = compare(leader, baseline)
    lead = compare(leader, controls[0]) if controls else None
    candidates, screened_out = list[Candidate](), list[Candidate]()
    for cell in (cell for cell in entered if cell.aps):
        own = Candidate(
            cell.first.arm, cell.first.measure, cell.first.bt, *compare(cell, baseline)[:3]
        )
        (candidates if len(cell.aps) == len(leader.aps) else screened_out).append(own)
    of_first_measure = "filtered", cells[0].first.measure
    return replace(
        verdict,
        finding=finding_of(low, high),
        interval=(low, high),
        over_control=Gain(lead.gain, (lead.low, lead.high)) if lead else None,
        resampled="frames" if verdict.units == len(val) else "groups",
        from_validation=from_validation,
        candidates=candidates,
        screened_out=screened_out,
        by_threshold=[
            (c.bt, c.gain, c.low, c.high)
            for c in candidates
            if (c.arm, c.measure) == of_first_measure
        ],
    )


def finding_of(low: float, high: float) -> Finding:
    return "helps" if low > 0 else "hurts" if high < 0 else "no_clear_effect"
