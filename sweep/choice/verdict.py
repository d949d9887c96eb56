"""Whether the leading candidate beats the baseline by more than chance."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

import numpy as np
from msgspec import Struct

from blur.support.values import grouped
from detector.data.dataset import Frames
from detector.metrics.matches import Matches
from sweep.choice import statistics
from sweep.choice.winner import choose_winner
from sweep.trials.results import Cell, Threshold

Finding = Literal["helps", "hurts", "no_clear_effect", "untested"]
Lack = Literal["seeds", "unfiltered", "filtering", "finished", "validation"]


class Gain(Struct, frozen=True):
    gain: float
    interval: tuple[float, float] | None


class Verdict(Struct, frozen=True, omit_defaults=True):
    finding: Finding
    gain: float | None
    interval: tuple[float, float] | None
    bt: Threshold | None
    """The leading candidate's, which the gain is of."""
    lacks: Lack | None = None
    """Why it is untested."""
    over_control: Gain | None = None
    resampled: Literal["frames", "groups"] | None = None
    by_threshold: list[tuple[Threshold, float, float, float]] = []
    """Each candidate with its gain, low and high."""
    sentence: str = ""


def judge(cells: Sequence[Cell], val: Frames, matches_of: Callable[[str], Matches]) -> Verdict:
    """Within the winning recipe. Arms that share their trainings count once."""
    recipe = choose_winner(cells).first.varied
    same_recipe = [cell for cell in cells if cell.first.varied == recipe]
    distinct = [same[0] for same in grouped(same_recipe, lambda cell: cell.keys).values()]
    baseline = next((c for c in distinct if c.first.role == "baseline" and c.aps), None)
    # Those that were stopped early had their chance to look best, so they count as entered.
    entered = [cell for cell in distinct if cell.first.role == "candidate"]
    candidates = [cell for cell in entered if cell.aps]
    if baseline is None:
        return Verdict("untested", None, None, None, "unfiltered")
    if not candidates:
        return Verdict("untested", None, None, None, "finished" if entered else "filtering")

    leader = choose_winner(candidates)
    control = next((cell for cell in same_recipe if cell.aps and cell.is_control_of(leader)), None)
    if len(leader.aps) == 1 or len(val) == 1:
        lacks: Lack = "seeds" if len(leader.aps) == 1 else "validation"
        over_control = Gain(leader.mean - control.mean, None) if control else None
        gain = leader.mean - baseline.mean
        return Verdict("untested", gain, None, leader.first.bt, lacks, over_control)

    has_groups = len({frame.group for frame in val}) > 1
    units = [frame.group if has_groups else frame.id for frame in val]
    weights = statistics.resampling_weights(units)
    between_seeds = statistics.seed_variance([cell.aps for cell in distinct if cell.aps])
    recipes = len({repr(cell.first.varied) for cell in cells})

    @cache
    def resampled(keys: tuple[str, ...]) -> statistics.Values:
        return np.mean([matches_of(key).ap(weights) for key in keys], axis=0)

    def compare(cell: Cell, other: Cell) -> statistics.Estimate:
        gains = resampled(cell.keys) - resampled(other.keys)
        return statistics.estimate(
            cell.mean - other.mean,
            seeds=len(cell.aps),
            between_seeds=between_seeds,
            validation=statistics.validation_variance(gains, len(set(units))),
            best_of=len(entered),
            recipes=recipes,
        )

    gain, low, high = compare(leader, baseline)
    lead = compare(leader, control) if control else None
    return Verdict(
        finding_of(low, high),
        gain,
        (low, high),
        leader.first.bt,
        over_control=Gain(lead.gain, (lead.low, lead.high)) if lead else None,
        resampled="groups" if has_groups else "frames",
        by_threshold=[(cell.first.bt, *compare(cell, baseline)) for cell in candidates],
    )


def finding_of(low: float, high: float) -> Finding:
    return "helps" if low > 0 else "hurts" if high < 0 else "no_clear_effect"
