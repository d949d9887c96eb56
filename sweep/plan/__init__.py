"""PLAN: which trainings a sweep needs. The same dataset and flags give the same plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from blur.support.errors import InputError
from blur.support.values import grouped
from detector.data.dataset import Dataset
from detector.recipe import Recipe
from detector.train.training import Training
from sweep.options import Budget
from sweep.plan.arms import Arm
from sweep.plan.keys import training_key
from sweep.plan.recipes import Recipes, Varied

MAX_TRIALS = 2000


@dataclass(frozen=True)
class Trial:
    arm: Arm
    varied: Varied
    training: Training

    @cached_property
    def key(self) -> str:
        return training_key(self.training)

    @property
    def name(self) -> str:
        kind = "" if self.arm.kind == "filtered" else f" {self.arm.kind}"
        varied = "".join(f" {name}={value}" for name, value in self.varied.items())
        return f"BT={self.arm.bt}{kind} seed {self.training.seed}{varied}"


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    recipes: Recipes
    trials: Sequence[Trial]

    @property
    def base_recipe(self) -> Recipe:
        return self.recipes.base.on(len(self.dataset.splits["train"]))

    @cached_property
    def trainings(self) -> dict[str, Trial]:
        """Each distinct training's key, and the first trial that needs it."""
        return {key: same[0] for key, same in grouped(self.trials, lambda t: t.key).items()}


def make_plan(
    dataset: Dataset,
    arms: Sequence[Arm],
    recipes: Recipes,
    *,
    budget: Budget = "steps",
    seeds: int = 1,
) -> Plan:
    if (count := len(arms) * len(recipes.variants) * seeds) > MAX_TRIALS:
        raise InputError(
            f"That is {count:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Narrow --grid, --seeds or --vary."
        )
    trials, full = [], len(dataset.splits["train"])
    for seed, (varied, recipe, weights), arm in product(range(seeds), recipes.variants, arms):
        frames = arm.training_set(seed)
        training = Training(
            frames=frames,
            classes=dataset.trained_classes,
            recipe=recipe.on(full),
            weights=weights,
            steps=recipe.steps_for(full if budget == "steps" else len(frames), of=full),
            seed=seed,
        )
        trials.append(Trial(arm, varied, training))
    return Plan(dataset, recipes, tuple(trials))
