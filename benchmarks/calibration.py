"""How often the verdict is right: simulated detectors, through the real rounds and judging."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from benchmarks.worlds import NO_EFFECT, PAPERS_EFFECT, Detectors, World
from sweep.choice.judging import judge
from sweep.choice.rounds import run_rounds
from sweep.choice.verdict import Verdict

_SWEEPS = 1000
_PHOTOS = World(NO_EFFECT, val=(300, 1), train=(1200, 1), classes=(2.6, 0.35), luck=0.5)
_SCENES = World(NO_EFFECT, val=(12, 20), train=(88, 20), scene_sway=15)
_FEW_SCENES = World(NO_EFFECT, val=(5, 20), train=(15, 20), scene_sway=15)
_UNEVEN = _SCENES._replace(classes=(1.5, 0.4, 0.1), false_finds=1, unevenness=1, scene_sway=8)
_SMALL = World(NO_EFFECT, val=(100, 1), train=(300, 1), classes=(1, 0.3), false_finds=1)
_SIX_MORE = (0.0,) * 6  # as a second measure and both remedies add

WORLDS = {
    "photos": _PHOTOS._replace(false_finds=1),
    "photos, with no luck": _SMALL._replace(luck=0),
    "photos, with 3 points of luck": _SMALL._replace(luck=3),
    "photos, with 8 for validation": _SMALL._replace(val=(8, 1), luck=2),
    "photos, with 30 for validation": _SMALL._replace(val=(30, 1), luck=3),
    "photos and an empty video of 2,000": _SMALL._replace(empty=(1, 2000), false_finds=0.2),
    "photos, ten candidates": _SMALL._replace(effects=NO_EFFECT + _SIX_MORE),
    "photos, --seeds 3": _SMALL._replace(seeds=3),
    "photos, following next": _SMALL._replace(luck=2, looks="next"),
    "photos, one more seed at a time": _SMALL._replace(luck=3, looks="each"),
    "100 scenes": _SCENES,
    "100 scenes, varying by training": _SCENES._replace(sways="trainings"),
    "100 scenes, ten candidates": _SCENES._replace(effects=NO_EFFECT + _SIX_MORE),
    "100 scenes, --folds off": _SCENES._replace(folds="off"),
    "100 scenes, --seeds 3": _SCENES._replace(seeds=3),
    "100 uneven scenes": _UNEVEN,
    "100 uneven scenes, --folds off": _UNEVEN._replace(folds="off", val=(25, 20)),
    "100 uneven scenes, following next": _UNEVEN._replace(looks="next"),
    "20 scenes": _FEW_SCENES,
    "20 scenes, one more seed at a time": _FEW_SCENES._replace(looks="each"),
    "20 scenes, 2 of them for validation": _FEW_SCENES._replace(val=(2, 20), train=(18, 20)),
    "20 scenes and 500 empty frames": _FEW_SCENES._replace(empty=(500, 1), false_finds=0.3),
    "the same, --folds off": _FEW_SCENES._replace(empty=(500, 1), false_finds=0.3, folds="off"),
    "the paper's effect, photos": _PHOTOS._replace(effects=PAPERS_EFFECT, false_finds=1),
    "the paper's effect, 100 scenes": _SCENES._replace(effects=PAPERS_EFFECT),
    "the same, with --folds off": _SCENES._replace(effects=PAPERS_EFFECT, folds="off"),
}


class Figures(NamedTuple):
    helps: float
    hurts: float
    covered: float
    """The share of intervals that hold the leader's true gain."""
    half_width: float
    repeats: float


def simulate(world: World, sweeps: int) -> Figures:
    detectors = Detectors(world)
    verdicts = [_last_verdict(detectors.anew(number)) for number in range(sweeps)]
    truths = [detectors.true_gain(int(verdict.bt or 0)) for verdict in verdicts]
    ends = [verdict.interval for verdict in verdicts if verdict.interval]
    return Figures(
        fmean(verdict.finding == "helps" for verdict in verdicts),
        fmean(verdict.finding == "hurts" for verdict in verdicts),
        fmean(low <= truth <= high for truth, (low, high) in zip(truths, ends, strict=True)),
        median(high - low for low, high in ends) / 2,
        fmean(verdict.repeats for verdict in verdicts),
    )


def run(_folder: Path) -> None:
    with ProcessPoolExecutor() as pool:
        all_figures = pool.map(partial(simulate, sweeps=_SWEEPS), WORLDS.values())
        for name, figures in zip(WORLDS, all_figures, strict=True):
            print(f"{name}: {describe(figures)}", flush=True)


def describe(figures: Figures) -> str:
    shares = ", ".join(f"{name} {share:.1%}" for name, share in [*figures._asdict().items()][:3])
    return f"{shares}, half-width {figures.half_width:.2f}, {figures.repeats:.1f} repeats"


def _last_verdict(detectors: Detectors) -> Verdict:
    """A user who looks again stops at the first answer that is settled."""
    *_, last = _verdicts(detectors)
    return last


def _verdicts(detectors: Detectors) -> Iterator[Verdict]:
    looks = detectors.world.looks
    seeds = 2 if looks == "each" else 3
    while seeds <= (12 if looks == "each" else 30):
        plan = detectors.plan
        if plan.fresh_seeds:
            plan = replace(plan, fresh_seeds=range(1, 1 + seeds))
        trials = run_rounds(plan, detectors.train, detectors.matches_of)
        yield (verdict := judge(plan, trials, detectors.matches_of))
        if verdict.settled or not looks or (looks == "next" and not verdict.forecast):
            return
        seeds = verdict.forecast.repeats if looks == "next" and verdict.forecast else seeds + 1
