"""Whether the leading candidate beats the baseline by more than chance, as result.json has it."""

from typing import Literal

from msgspec import Struct

from sweep.plan import Identity
from sweep.trials.results import Threshold

Finding = Literal["helps", "hurts", "no_clear_effect", "untested"]
Lack = Literal[
    "seeds", "randomness", "unfiltered", "filtering", "finished", "validation", "boxes", "learning"
]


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


class FoldGains(Struct, frozen=True):
    on_validation: float | None
    on_folds: float
    overruled: bool
    """Whether the two disagree so far that validation alone decides."""


class Forecast(Struct, frozen=True):
    """The fewest repeats that would narrow the interval by a quarter."""

    repeats: int
    half_width: float


class Verdict(Struct, frozen=True, kw_only=True, omit_defaults=True):
    finding: Finding
    settled: bool
    """Whether it helps, hurts, or surely gains less than the margin."""
    gain: float | None
    interval: tuple[float, float] | None
    bt: Threshold | None
    """This, the arm and the measure are the leading candidate's, which the gain is of."""
    arm: str | None
    measure: str | None
    frames: int
    """Those that it rests on."""
    units: int
    """Theirs."""
    margin: float | None = None
    baseline_ap: float | None = None
    """On those frames."""
    repeats: int = 0
    """Of each of the two arms, in the gain."""
    folds: FoldGains | None = None
    forecast: Forecast | None = None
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


def finding_of(low: float, high: float) -> Finding:
    return "helps" if low > 0 else "hurts" if high < 0 else "no_clear_effect"
