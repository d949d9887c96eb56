"""Which trainings a sweep needs. Pure: the same dataset and flags give the same plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

from blur.support.errors import InputError
from blur.support.files import fingerprint
from detector.data.dataset import Dataset, Frames
from detector.recipe import TRAINING_VERSION, Recipe
from detector.train.weights import WeightsFile
from sweep.grid import Grid, parse_grid
from sweep.options import Budget
from sweep.recipe_flags import Varied

Arm = Literal["filtered", "control"]
MAX_TRIALS = 2000
PERCENT_GRID = "0%:40%:10%"


class Variant(NamedTuple):
    """One recipe that the grid is crossed with."""

    varied: Varied
    recipe: Recipe
    weights: WeightsFile | None


@dataclass(frozen=True, kw_only=True)
class Training:
    frames: Frames
    classes: Sequence[str]
    recipe: Recipe
    weights: WeightsFile | None
    steps: int
    seed: int

    @cached_property
    def key(self) -> str:
        """Names all that decides the final weights, and nothing else."""
        recipe = self.recipe.as_dict() | {"epochs": None, "steps": self.steps}
        recipe["weights"] = self.weights and self.weights.digest
        frames = [(frame.digest, frame.objects) for frame in self.frames]
        return fingerprint([TRAINING_VERSION, recipe, self.seed, self.classes, frames])


@dataclass(frozen=True, kw_only=True)
class Trial:
    bt: float
    arm: Arm
    varied: Varied
    training: Training

    @property
    def seed(self) -> int:
        return self.training.seed

    @property
    def name(self) -> str:
        arm = " control" if self.arm == "control" else ""
        varied = "".join(f" {name}={value}" for name, value in self.varied.items())
        return f"BT={self.bt}{arm} seed {self.seed}{varied}"


@dataclass(frozen=True, kw_only=True)
class Plan:
    dataset: Dataset
    thresholds: Sequence[float]
    trials: Sequence[Trial]

    @cached_property
    def trainings(self) -> dict[str, Trial]:
        """Each distinct training's key, and the first trial that needs it."""
        first: dict[str, Trial] = {}
        for trial in self.trials:
            first.setdefault(trial.training.key, trial)
        return first


def thresholds_for(dataset: Dataset, grid: Grid) -> list[float]:
    """The grid's thresholds on this data. One that leaves nothing to learn from is refused."""
    train = dataset.splits["train"]
    scores = [frame.score for frame in train]
    thresholds = grid.thresholds(scores)
    sharpest_with_box = max(frame.score for frame in train if frame.objects)
    for bt in thresholds:
        if bt > sharpest_with_box:
            fitting = [t for t in suggested_thresholds(scores) if t <= sharpest_with_box]
            raise InputError(
                f"BT={bt} keeps no training image{' with a box' * (bt <= max(scores))}: the scores "
                f"run from {min(scores):.4g} to {max(scores):.4g}. Try --grid "
                f"{','.join(map(str, fitting))}, or shares to drop, as in --grid {PERCENT_GRID}."
            )
    return thresholds


def suggested_thresholds(scores: Sequence[float]) -> list[float]:
    return parse_grid(PERCENT_GRID).thresholds(scores)


def make_plan(
    dataset: Dataset,
    thresholds: Sequence[float],
    variants: Sequence[Variant],
    *,
    budget: Budget = "steps",
    seeds: int = 1,
    control: bool = False,
) -> Plan:
    count = len(thresholds) * len(variants) * seeds * (1 + control)
    if count > MAX_TRIALS:
        raise InputError(
            f"That is {count:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Narrow --grid, --seeds or --vary."
        )
    # Ordered by content, so that neither file names nor the format can change a training.
    full = tuple(sorted(dataset.splits["train"], key=lambda frame: (frame.digest, frame.objects)))
    trials = []
    for seed, (varied, recipe, weights) in product(range(seeds), variants):
        full_steps = recipe.steps_for(len(full), of=len(full))
        recipe = replace(recipe, warmup_steps=min(recipe.warmup_steps, full_steps // 3))
        for bt, arm, frames in _subsets(full, thresholds, seed, control):
            training = Training(
                frames=frames,
                classes=dataset.trained_classes,
                recipe=recipe,
                weights=weights,
                steps=full_steps
                if budget == "steps"
                else recipe.steps_for(len(frames), of=len(full)),
                seed=seed,
            )
            trials.append(Trial(bt=bt, arm=arm, varied=varied, training=training))
    return Plan(dataset=dataset, thresholds=thresholds, trials=trials)


def _subsets(
    full: Frames, thresholds: Sequence[float], seed: int, control: bool
) -> Iterator[tuple[float, Arm, Frames]]:
    # Like the filtered subsets, each seed's controls nest inside one another.
    lots = [fingerprint([seed, frame.digest]) for frame in full] if control else []
    shuffled = sorted(range(len(lots)), key=lots.__getitem__)
    for bt in thresholds:
        kept = tuple(frame for frame in full if frame.score >= bt)
        yield bt, "filtered", kept
        if control:
            yield bt, "control", tuple(full[index] for index in sorted(shuffled[: len(kept)]))
