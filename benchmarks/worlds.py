"""Simulated datasets and detectors, whose true gains are known."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from detector.data.dataset import Box, Dataset, Frame
from detector.metrics.coco import Metrics
from detector.metrics.matches import Matches
from detector.recipe import PRESETS
from sweep.options import Sweep
from sweep.plan import Trial, make_plan
from sweep.plan.arms import make_arms
from sweep.plan.grid import parse_grid
from sweep.scores import score_frames
from sweep.trainers.faster_rcnn.recipes import Recipes, Variant
from sweep.trainers.faster_rcnn.trainer import FasterRcnnTrainer
from sweep.trials.results import TrialResult, trial_result

NO_EFFECT = (0.0, 0.0, 0.0, 0.0, 0.0)
PAPERS_EFFECT = (0.0, 0.70, 6.35, -0.27, -2.25)
_HIT_RATE = 46
# Of how hard a box is: the part that all models share, one arm's, and one training's.
_SHARES = np.sqrt([0.9, 0.05, 0.05])
_MODELS_FOR_THE_TRUTH = 400
Values = NDArray[np.float64]


class World(NamedTuple):
    """A model finds a share of the boxes. Effects and spreads are in points of that share."""

    effects: tuple[float, ...]
    """Of each threshold."""
    val: tuple[int, int]
    """So many units of so many frames."""
    train: tuple[int, int]
    empty: tuple[int, int] = (0, 0)
    """More units for validation, which have no box."""
    classes: tuple[float, ...] = ()
    """The mean number of each one's boxes in a frame. With none, every frame has one box."""
    false_finds: float = 0
    """Their mean number in a frame. It varies by unit and arm."""
    unevenness: float = 0
    """The spread of the logarithm of the units' sizes."""
    luck: float = 1
    """The spread between trainings."""
    scene_sway: float = 0
    """The spread between units."""
    sways: Literal["arms", "trainings"] = "arms"
    seeds: int | Literal["auto"] = "auto"
    folds: Literal["auto", "off"] = "auto"
    looks: Literal["next", "each"] | None = None
    """How a user raises --fresh-seeds: as the advice proposes, or by one at a time from 2."""


class Detectors:
    """The dataset stays. Each simulated sweep draws anew how its frames suit each model."""

    def __init__(self, world: World) -> None:
        self.world, dataset = world, _dataset(world)
        grid = parse_grid(f"0:{len(world.effects) - 1}:1")
        arms = make_arms(dataset, score_frames(dataset), grid, control=False)
        quick = PRESETS["quick"]
        sweep = Sweep(seeds=world.seeds, folds=world.folds)
        recipes = Recipes("quick", quick, quick, [Variant({}, quick, None)])
        self.plan = make_plan(dataset, arms, FasterRcnnTrainer(recipes, dataset), sweep)
        frames = (*dataset.splits["val"], *dataset.splits["train"])
        self._val = range(len(dataset.splits["val"]))
        self._units = np.unique([frame.unit_name for frame in frames], return_inverse=True)[1]
        boxes = [(n, int(box.name)) for n, frame in enumerate(frames) for box in frame.boxes]
        self._box_frames, self._box_classes = np.array(boxes).T
        self.true_gain = cache(self._true_gain)

    def anew(self, number: int) -> "Detectors":
        self._random = random = np.random.default_rng([number, len(self._units)])
        arms, boxes, units = len(self.world.effects), len(self._box_frames), self._units.max() + 1
        self._hardness = random.normal(size=boxes), random.normal(size=(arms, boxes))
        self._sways = random.normal(0, self.world.scene_sway, (arms, units))
        self._clutter = random.gamma(4, self.world.false_finds / 4, (arms, units))
        self._trained: dict[tuple[float, int], tuple[TrialResult, Matches]] = {}
        return self

    def train(self, trials: Sequence[Trial]) -> list[TrialResult]:
        for trial in trials:
            if (key := (trial.arm.bt, trial.training.seed)) not in self._trained:
                fold = sorted(trial.fold.ids) if trial.fold else []
                matches = self._model(int(trial.arm.bt)).of_frames([*self._val, *fold])
                ap = _ap(matches.of_frames(self._val), len(self._val))
                val = Metrics(ap=ap, ap50=ap, ap75=ap, per_class={})
                self._trained[key] = trial_result(trial, training=str(key), val=val), matches
        return [self._trained[trial.arm.bt, trial.training.seed][0] for trial in trials]

    def matches_of(self, trial: TrialResult) -> Matches:
        return self._trained[trial.bt, trial.seed][1]

    def _true_gain(self, arm: int) -> float:
        """In AP, which false finds set apart from the share of boxes that is found."""
        if self.world.effects[arm] == self.world.effects[0]:
            return 0
        gains = []
        for number in range(_MODELS_FOR_THE_TRUTH):
            self.anew(10**6 + number)
            ours, theirs = (_ap(self._model(n), len(self._units)) for n in (arm, 0))
            gains.append(ours - theirs)
        return float(np.mean(gains))

    def _model(self, arm: int) -> Matches:
        world, random, (for_all, for_arms) = self.world, self._random, self._hardness
        sways = self._sways[arm]
        if world.sways == "trainings":
            sways = random.normal(0, world.scene_sway, len(sways))
        rates = _HIT_RATE + world.effects[arm] + random.normal(0, world.luck) + sways
        hardness = _SHARES @ [for_all, for_arms[arm], random.normal(size=len(for_all))]
        ease = ndtri(rates.clip(0.1, 99.9) / 100)[self._units[self._box_frames]] - hardness
        false = np.repeat(
            np.arange(len(self._units)), random.poisson(self._clutter[arm][self._units])
        )
        found = np.flatnonzero(ease > 0)
        scores = np.concatenate([ease[found], random.exponential(0.15, len(false))])
        classes = [self._box_classes[found], random.choice(self._box_classes, len(false))]
        order = (-scores).argsort()
        hits = (order < len(found))[None]  # one IoU stands for all
        return Matches(
            box_frames=self._box_frames,
            box_classes=self._box_classes,
            frames=np.concatenate([self._box_frames[found], false])[order],
            classes=np.concatenate(classes)[order],
            scores=scores[order],
            hits=hits,
            ignored=np.zeros_like(hits),
        )


def _ap(matches: Matches, frames: int) -> float:
    return float(matches.ap(np.ones((1, frames), np.int32))[0])


def _dataset(world: World) -> Dataset:
    """A frame's id is its place among all, and its score lets each threshold drop a few."""
    random, ids = np.random.default_rng(0), iter(range(10**9))

    def frames(name: str, units: int, size: int, is_empty: bool = False) -> Iterator[Frame]:
        for unit in range(units):
            for _ in range(max(1, round(size * random.lognormal(0, world.unevenness)))):
                counts = random.poisson(world.classes) if world.classes else [1]
                names = np.repeat(np.arange(len(counts)), 0 if is_empty else counts)
                boxes, n = tuple(Box(str(c), 0, 0, 1, 1) for c in names), next(ids)
                yield Frame(n, str(n), 1, 1, str(n), n % 50, boxes, unit=f"{name}{unit}")

    val = (*frames("val", *world.val), *frames("empty", *world.empty, is_empty=True))
    splits = {"val": val, "train": tuple(frames("train", *world.train))}
    return Dataset(root=Path(), splits=splits, category_ids={})  # type: ignore[arg-type]
