"""How often the verdict is right: simulated detectors, through the real choice and bootstrap."""

from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from detector.data.dataset import Box, Dataset, Frame
from detector.metrics.coco import Metrics
from detector.metrics.matches import Matches
from detector.recipe import PRESETS
from sweep.choice.verdict import Verdict, judge
from sweep.choice.winner import finalists
from sweep.options import Sweep
from sweep.plan import Plan, Trial, make_plan
from sweep.plan.arms import make_arms
from sweep.plan.grid import parse_grid
from sweep.plan.recipes import Recipes, Variant
from sweep.scores import score_frames
from sweep.trials.results import TrialResult, cells_of, trial_result

NO_EFFECT = (0.0, 0.0, 0.0, 0.0, 0.0)
PAPERS_EFFECT = (0.0, 0.70, 6.35, -0.27, -2.25)
# As a second measure and both remedies add. The verdict treats all kinds of candidate alike.
_SIX_MORE = (0.0,) * 6
_HIT_RATE, _SEED_NOISE, _SCENE_NOISE = 0.46, 0.01, 0.15
# Of how hard a box is: the part that all models share, one arm's, and one training's.
_SHARES = np.sqrt([0.9, 0.05, 0.05])


class World(NamedTuple):
    """Each frame has one box, which a model finds or misses."""

    effects: tuple[float, ...]
    frames: int = 600
    scenes: int = 0
    scenes_sway: Literal["arms", "trainings"] = "arms"
    seeds: int | Literal["auto"] = "auto"


WORLDS = {
    "600 independent frames": World(NO_EFFECT),
    "12 scenes of 20, each arm's hit rate varying": World(NO_EFFECT, 240, 12),
    "12 scenes of 20, each training's hit rate varying": World(NO_EFFECT, 240, 12, "trainings"),
    "5 scenes of 20, each arm's hit rate varying": World(NO_EFFECT, 100, 5),
    "12 scenes of 20, with --seeds 3": World(NO_EFFECT, 240, 12, seeds=3),
    "the paper's effect, 600 independent frames": World(PAPERS_EFFECT),
    "the paper's effect, 12 scenes of 20": World(PAPERS_EFFECT, 240, 12),
    "ten candidates, 600 independent frames": World(NO_EFFECT + _SIX_MORE),
    "ten candidates, 12 scenes of 20": World(NO_EFFECT + _SIX_MORE, 240, 12),
    "ten candidates, the paper's effect among them": World(PAPERS_EFFECT + _SIX_MORE),
}


def simulate(world: World, runs: int) -> dict[str, float]:
    """The share of each finding, and of intervals that hold the leader's true gain."""
    plan, tally = _plan(world), Counter[str]()
    for number in range(runs):
        verdict = _sweep(world, plan, np.random.default_rng([number, world.frames]))
        assert verdict.interval and verdict.bt
        tally[verdict.finding] += 1
        tally["covered"] += (
            verdict.interval[0] <= world.effects[int(verdict.bt)] <= verdict.interval[1]
        )
    return {name: tally[name] / runs for name in ("helps", "hurts", "covered")}


def run(_folder: Path) -> None:
    for name, world in WORLDS.items():
        shares = ", ".join(f"{key} {share:.1%}" for key, share in simulate(world, 1000).items())
        print(f"{name}: {shares} of 1,000 simulated sweeps", flush=True)


def _plan(world: World) -> Plan:
    box = (Box("food", 0, 0, 1, 1),)
    units = [str(n % world.scenes) if world.scenes else None for n in range(world.frames)]
    val = tuple(Frame(n, str(n), 1, 1, str(n), n, box, unit=unit) for n, unit in enumerate(units))
    dataset = Dataset(root=Path(), splits={"train": val[:20], "val": val}, category_ids={"food": 1})
    grid = parse_grid(f"0:{len(world.effects) - 1}:1")
    arms = make_arms(dataset, score_frames(dataset), grid, control=False)
    quick = PRESETS["quick"]
    recipes = Recipes("quick", quick, quick, [Variant({}, quick, None)])
    return make_plan(dataset, arms, recipes, Sweep(seeds=world.seeds))


def _sweep(world: World, plan: Plan, random: np.random.Generator) -> Verdict:
    count, arms, matches = world.frames, len(world.effects), {}

    def by_scene() -> NDArray[np.float64]:
        sway = random.normal(0, _SCENE_NOISE, world.scenes)
        return np.resize(sway, count) if world.scenes else np.zeros(count)

    for_all, for_arms = random.normal(size=count), random.normal(size=(arms, count))
    arms_scenes = [by_scene() for _ in world.effects]

    def train(trial: Trial) -> TrialResult:
        arm = int(trial.arm.bt)
        scenes = arms_scenes[arm] if world.scenes_sway == "arms" else by_scene()
        rate = _HIT_RATE + world.effects[arm] / 100 + random.normal(0, _SEED_NOISE) + scenes
        hardness = _SHARES @ [for_all, for_arms[arm], random.normal(size=count)]
        found = np.flatnonzero(hardness < ndtri(rate.clip(0, 1)))
        hits = np.ones((1, len(found)), bool)  # one IoU stands for all
        matches[trial.key] = Matches(
            box_frames=np.arange(count),
            box_classes=np.zeros(count, np.intp),
            frames=found,
            classes=np.zeros_like(found),
            scores=np.ones(len(found)),
            hits=hits,
            ignored=~hits,
        )
        ap = float(matches[trial.key].ap(np.ones((1, count), np.int32))[0])
        return trial_result(
            trial, training=trial.key, val=Metrics(ap=ap, ap50=ap, ap75=ap, per_class={})
        )

    trials = list(map(train, plan.first_stage))
    trials += map(train, plan.second_stage(finalists(cells_of(trials))))
    val = plan.dataset.splits["val"]
    return judge(cells_of(trials), val, lambda t: matches[t.training], bool(plan.fresh_seeds))
