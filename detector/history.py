"""How far a training has got, and its curves if it has any. Imports no torch."""

import math
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from detector.data.dataset import Dataset
from detector.metrics.coco import Metrics

# Validation, and so early stopping, counts a training's progress in these.
NINTHS = 9
_LOSS_POINTS = 50
# A loss beyond this is as lost as one that is not finite.
_OVERFLOW = 1e6
Curve = list[tuple[int, float]]


@dataclass(frozen=True, kw_only=True)
class History:
    step: int = 0
    loss: Curve = field(default_factory=list)
    """Each point is the mean since the one before."""
    recent_losses: list[float] = field(default_factory=list)
    overflows: int = 0
    """How many of the latest steps in a row had a loss that overflowed."""
    warnings: list[str] = field(default_factory=list)
    """For the user, such as a sentence on each GPU-only path that is not used."""
    val_ap: dict[str, Curve] = field(default_factory=dict)
    """By the validation split's fingerprint, since its labels may be corrected later."""
    seconds: float = 0.0
    """Spent in training and validating."""
    device: str = ""
    host: str = ""
    weights_checksum: int | None = None
    """Of what the training left, once that is stored."""

    def after_step(self, loss: float, *, of: int) -> "History":
        step, is_finite = self.step + 1, abs(loss) < _OVERFLOW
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
