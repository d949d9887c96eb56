"""How each trial ended, as result.json records it and as every later stage reads it."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any, Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType

from blur.support.values import grouped
from detector.data.dataset import tally
from detector.metrics.coco import Metrics
from sweep.plan import Identity, Trial
from sweep.plan.arms import Role
from sweep.plan.trainer import Varied

# 5 stays 5, so that a threshold reads as it was typed.
Threshold = int | float


class TrialResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    bt: Threshold
    seed: int
    arm: str
    role: Role
    measure: str
    varied: Varied = {}
    train_images: int
    train_empty_images: int
    train_boxes: dict[str, int]
    steps: int = 0
    epochs: int = 0
    shake: float = 0.0
    fresh: bool = False
    fold: int | None = None
    status: Literal["planned", "finished", "stopped", "failed"] = "planned"
    error: str = ""
    training: str = ""
    selection: str = ""
    val: Metrics | None = None
    predictions: str = ""
    predictions_digest: str = ""
    mlflow_run_id: str | UnsetType | None = UNSET

    @property
    def identity(self) -> Identity:
        return Identity(self.arm, self.measure, self.bt, tuple(self.varied.items()))

    @property
    def name(self) -> str:
        return self.identity.name(self.seed)


def trial_result(trial: Trial, **outcome: Any) -> TrialResult:
    arm, training = trial.arm, trial.training
    outcome.update(training.length)
    images, empty, boxes = tally(training.frames, training.classes)
    return TrialResult(
        bt=arm.bt,
        seed=training.seed,
        arm=arm.kind,
        role=arm.role,
        measure=arm.measure,
        varied=trial.varied,
        train_images=images,
        train_empty_images=empty,
        train_boxes=boxes,
        shake=training.shake,
        fresh=trial.is_fresh,
        fold=trial.fold.number if trial.fold else None,
        **outcome,
    )


class Condition(NamedTuple):
    """One arm with one recipe, and all of its seeds."""

    trials: list[TrialResult]

    @property
    def first(self) -> TrialResult:
        return self.trials[0]

    @property
    def screening(self) -> list[TrialResult]:
        return [trial for trial in self.trials if not trial.fresh]

    @property
    def fresh(self) -> list[TrialResult]:
        return [trial for trial in self.trials if trial.fresh]

    @property
    def repeats(self) -> list[TrialResult]:
        """Those that a gain is measured on, which the seed of a screening is not."""
        return self.fresh or self.trials

    @property
    def aps(self) -> list[float]:
        """Empty unless every seed has finished."""
        aps = [trial.val["ap"] for trial in self.trials if trial.val]
        return aps if len(aps) == len(self.trials) else []

    @property
    def mean(self) -> float:
        return fmean(self.aps)

    def is_control_of(self, other: "Condition") -> bool:
        return (
            self.first.arm == "control" and self.first.identity.controlled == other.first.identity
        )


def distinct_conditions(conditions: Iterable[Condition]) -> list[Condition]:
    """Arms that share their trainings count once."""
    return [
        same[0] for same in grouped(conditions, lambda condition: condition.first.training).values()
    ]


def conditions_of(trials: Iterable[TrialResult]) -> list[Condition]:
    return list(map(Condition, grouped(trials, lambda trial: trial.identity).values()))
