"""What the driver sends to a worker, what it hears back, and what carries both."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from detector.data.dataset import Dataset, Split
from detector.history import History
from detector.metrics.coco import Metrics
from sweep.folder import RunFolder
from sweep.folder.records import Records
from sweep.plan.folds import ScoredFrames
from sweep.plan.trainer import Training
from sweep.trials.node_files import NodeFiles
from sweep.trials.trained import Trained

Report = Callable[["Update"], None]
Train = Callable[["Job", NodeFiles, Report], AbstractContextManager[Trained]]
"""On a node: finish a job's training if it is not finished, and give the model."""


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
    key: str
    training: Training
    train: Train
    dataset: Dataset
    split: Split
    storage: RunFolder
    probe: str
    resources: Resources
    memory: int | None = None
    """A rough upper bound on a CPU, in bytes, if one is known."""
    scored: ScoredFrames | None = None
    """Set if it holds out a fold."""
    validates: bool = True
    """Along the way, for the curves and for early stopping."""

    def records_in(self, folder: RunFolder) -> Records:
        return folder.records(self.key, self.dataset, self.scored, self.training.output_file)


@dataclass(frozen=True)
class Update:
    state: Literal["running", "retrying", "done", "stopped", "failed", "refused"]
    """`refused` blames the node's set-up, and so ends the whole sweep."""
    history: History | None = None
    metrics: Metrics | None = None
    """Set when done."""
    cause: str = ""
    val_ap: float | None = None
    """Set when a validation has just ended."""
    checkpointed: bool = False
    status: str = ""
    """From a training that cannot count its steps."""


class Executor(Protocol):
    """Runs `worker.work` on jobs, and passes on their updates."""

    def have_gpus(self) -> bool: ...

    def local_slots(self) -> int:
        """How many trials this machine holds: 0 if it is not like those that they run on."""

    def rounds(self, trials: int) -> float:
        """How many times as long so many trials take as one."""

    @property
    def resources(self) -> Resources: ...

    @property
    def can_grow(self) -> bool: ...

    def run(
        self,
        jobs: Sequence[Job],
        on_update: Callable[[Job, Update], None],
        on_tick: Callable[[], None],
        stoppable: Collection[str],
    ) -> None: ...

    def close(self) -> None: ...
