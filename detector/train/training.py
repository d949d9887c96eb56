"""What is to be trained. Imports no torch."""

from dataclasses import dataclass

from detector.data.dataset import Dataset, Frames
from detector.history import NINTHS
from detector.recipe import Recipe
from detector.train.number_types import NumberType
from detector.train.weights import WeightsFile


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


def validation_steps(training: Training, dataset: Dataset) -> set[int]:
    """At each third of training, or each ninth where that costs little. The end is scored apart."""
    images_seen = training.steps * training.recipe.batch_size
    stride = 1 if images_seen >= 50 * len(dataset.splits["val"]) else 3
    return {training.steps * ninth // NINTHS for ninth in range(stride, NINTHS, stride)}
