"""What the driver sends to a worker, and what it hears back."""

from dataclasses import dataclass
from typing import Literal

from detector.data.dataset import Dataset, Split
from sweep.plan import Training
from sweep.records import History, SplitKey
from sweep.store import Store

# A training's progress, as early stopping counts it.
NINTHS = 9


@dataclass(frozen=True, kw_only=True)
class Resources:
    cpus: int
    gpus: float
    micro_batch: int

    def __str__(self) -> str:
        return f"{self.gpus:g} GPU and {self.cpus} CPU" if self.gpus else f"{self.cpus} CPU"


@dataclass(frozen=True, kw_only=True)
class Job:
    """Finish a training if it is not finished, and evaluate it on one split."""

    name: str
    training: Training
    dataset: Dataset
    split: Split
    storage: Store
    probe: str
    """A file that the driver wrote, and that a node sees only if it shares the storage."""
    resources: Resources

    @property
    def key(self) -> str:
        return self.training.key

    @property
    def split_key(self) -> SplitKey:
        return split_key(self.dataset, self.split)


@dataclass(frozen=True, kw_only=True)
class Update:
    state: Literal["running", "retrying", "done", "stopped", "failed", "refused"]
    """`refused` blames the node's set-up, and so ends the whole sweep."""
    history: History | None = None
    cause: str = ""
    val_ap: float | None = None
    """Set when a validation has just ended."""
    checkpointed: bool = False


def split_key(dataset: Dataset, split: Split) -> SplitKey:
    return SplitKey(split, dataset.split_fingerprints[split])
