"""PLAN: which trainings a sweep needs. The same dataset and flags give the same plan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from blur.measures import LAPLACIAN
from blur.support.errors import InputError
from blur.support.values import grouped
from detector.data.dataset import Dataset
from sweep.options import Sweep
from sweep.plan.arms import Arm
from sweep.plan.folds import FOLDS, Fold, ScoredFrames, make_folds
from sweep.plan.trainer import Task, Training, TrainingPlanner, Varied

MAX_TRIALS = 2000


class Identity(NamedTuple):
    """An arm with a recipe: what a trial shares with its other seeds."""

    kind: str
    measure: str
    bt: float
    varied: tuple[tuple[str, Any], ...] = ()

    @property
    def in_any_recipe(self) -> "Identity":
        return self._replace(varied=())

    @property
    def is_remedy(self) -> bool:
        """A remedy has no threshold. It carries 0, and the sweep's first measure."""
        return self.kind not in ("filtered", "control")

    @property
    def label(self) -> str:
        if self.is_remedy:
            return self.kind
        measure = "" if self.measure == LAPLACIAN else f"{self.measure} "
        return f"{measure}BT={self.bt}{' control' if self.kind == 'control' else ''}"

    @property
    def controlled(self) -> "Identity":
        """That of the arm which this is the control of, or else its own."""
        return self._replace(kind="filtered") if self.kind == "control" else self

    def name(self, seed: int) -> str:
        varied = "".join(f" {name}={value}" for name, value in self.varied)
        return f"{self.label} seed {seed}{varied}"


@dataclass(frozen=True)
class Trial:
    arm: Arm
    varied: Varied
    training: Training
    budget: int
    """It gets the updates that so many frames would."""
    is_fresh: bool = False
    """Whether it repeats a finalist of the screening, to test it."""
    fold: Fold | None = None
    """The training frames that it holds out, and is scored on as well as on validation."""

    @cached_property
    def key(self) -> str:
        return self.training.key

    @cached_property
    def scored(self) -> ScoredFrames | None:
        return self.fold.scored_in(self.arm.dataset) if self.fold else None

    @property
    def identity(self) -> Identity:
        return Identity(self.arm.kind, self.arm.measure, self.arm.bt, tuple(self.varied.items()))

    @property
    def name(self) -> str:
        return self.identity.name(self.training.seed)


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    trainer: TrainingPlanner
    trials: Sequence[Trial]
    """Those of the first round."""
    margin: float
    """The smallest gain in AP that is worth having."""
    fresh_seeds: range = range(0)
    """If there are any, `trials` only screen the arms, and the finalists get up to so many."""
    folds: Sequence[Fold] = ()

    @property
    def remedy_frames(self) -> dict[str, Dataset]:
        """Of each remedy that has frames of its own."""
        return {t.arm.kind: t.arm.dataset for t in self.trials if t.arm.dataset is not self.dataset}

    def trial_of(self, identity: Identity, seed: int = 0) -> Trial:
        """A fresh seed gets as many updates as its arm had in the screening."""
        if seed not in self.fresh_seeds:
            return self._first_round[identity, seed]
        first = self._first_round[identity, 0]
        fold = self.folds[self.fresh_seeds.index(seed) % FOLDS] if self.folds else None
        frames = first.arm.training_set(seed, fold.ids if fold else ())
        dataset, arm = first.arm.dataset, first.arm
        scored = fold.scored_in(dataset).frames if fold else dataset.splits["val"]
        task = Task(dataset, frames, seed, first.varied, first.budget, arm.shake, scored)
        training = self.trainer.training(task)
        return replace(first, training=training, is_fresh=True, fold=fold)

    @cached_property
    def _first_round(self) -> dict[tuple[Identity, int], Trial]:
        return {(trial.identity, trial.training.seed): trial for trial in self.trials}


def distinct(trials: Iterable[Trial]) -> list[Trial]:
    """The first trial that needs each training."""
    return [same[0] for same in grouped(trials, lambda trial: trial.key).values()]


def make_plan(
    dataset: Dataset, arms: Sequence[Arm], trainer: TrainingPlanner, sweep: Sweep
) -> Plan:
    has_rivals = {"baseline", "candidate"} <= {arm.role for arm in arms}
    seeds, fresh = (
        (1, sweep.fresh_seeds if has_rivals else 0) if sweep.seeds == "auto" else (sweep.seeds, 0)
    )
    if (count := len(arms) * len(trainer.variants) * seeds) > MAX_TRIALS:
        raise InputError(
            f"That is {count:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Narrow --grid, --measure, --seeds or --vary."
        )
    trials, full = [], len(dataset.splits["train"])
    for seed, varied, arm in product(range(seeds), trainer.variants, arms):
        frames, splits = arm.training_set(seed), arm.dataset.splits
        budget = full if sweep.budget == "steps" else len(frames)
        scored = splits["val"] + splits.get("test", ())
        training = trainer.training(
            Task(arm.dataset, frames, seed, varied, budget, arm.shake, scored)
        )
        trials.append(Trial(arm, varied, training, budget))
    wants_folds = fresh and sweep.folds == "auto"
    train = dataset.splits["train"]
    folds = make_folds(train, arms, trainer.seen_among(train)) if wants_folds else []
    return Plan(dataset, trainer, tuple(trials), sweep.margin, range(1, 1 + fresh), folds)
