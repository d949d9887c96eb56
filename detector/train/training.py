"""What is to be trained, and how far it has got. Imports no torch."""

import math
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from detector.data.dataset import Dataset, Frames
from detector.metrics.coco import Metrics
from detector.recipe import Recipe
from detector.train.number_types import NumberType
from detector.train.weights import WeightsFile

# Validation, and so early stopping, counts a training's progress in these.
NINTHS = 9
_LOSS_POINTS = 50
Curve = list[tuple[int, float]]


@dataclass(frozen=True, kw_only=True)
class Training:
    """All that decides the final weights."""

    frames: Frames
    classes: list[str]
    recipe: Recipe
    weights: WeightsFile | None
    steps: int
    seed: int
    shake: float = 0.0
    """The longest trail of random motion blur, as a share of a frame's shorter side."""
    number_type: NumberType | None = None
    """By default, what suits the machine that trains."""

    @property
    def repeats_frozen_work(self) -> bool:
        """Whether half of the ResNet or more gives outputs that recur, and are small to keep."""
        return self.recipe.trainable_layers <= 2 and self.recipe.finest_level > 2 and not self.shake


@dataclass(frozen=True, kw_only=True)
class History:
    step: int = 0
    loss: Curve = field(default_factory=list)
    """Each point is the mean since the one before."""
    recent_losses: list[float] = field(default_factory=list)
    overflows: int = 0
    """How many of the latest steps in a row had no finite loss."""
    doubts: list[str] = field(default_factory=list)
    """A sentence on each GPU-only path that is not used."""
    val_ap: dict[str, Curve] = field(default_factory=dict)
    """By the validation split's fingerprint, since its labels may be corrected later."""
    seconds: float = 0.0
    """Spent in training and validating."""
    device: str = ""
    host: str = ""
    weights_checksum: int | None = None
    """Set once the final weights are stored."""

    def after_step(self, loss: float, *, of: int) -> "History":
        step, is_finite = self.step + 1, math.isfinite(loss)
        recent = [*self.recent_losses, loss] if is_finite else self.recent_losses
        after = replace(self, step=step, overflows=0 if is_finite else self.overflows + 1)
        if not recent or (step % math.ceil(of / _LOSS_POINTS) and step < of):
            return replace(after, recent_losses=recent)
        return replace(after, loss=[*self.loss, (step, fmean(recent))], recent_losses=[])

    def after_validation(self, dataset: Dataset, metrics: Metrics) -> "History":
        curve = self.val_curve(dataset, metrics)
        return replace(self, val_ap=self.val_ap | {dataset.split_fingerprints["val"]: curve})

    def val_curve(self, dataset: Dataset, latest: Metrics | None) -> Curve:
        curve = self.val_ap.get(dataset.split_fingerprints["val"], [])
        return [*curve, (self.step, latest["ap"])] if latest else curve


class Checkpoint(NamedTuple):
    history: History
    snapshot: bytes


def validation_steps(training: Training, dataset: Dataset) -> set[int]:
    """At each third of training, or each ninth where that costs little. The end is scored apart."""
    images_seen = training.steps * training.recipe.batch_size
    stride = 1 if images_seen >= 50 * len(dataset.splits["val"]) else 3
    return {training.steps * ninth // NINTHS for ninth in range(stride, NINTHS, stride)}
