"""What the driver sends to a worker, what it hears back, and what carries both."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from detector.data.dataset import Dataset, Split
from detector.metrics.coco import Metrics
from detector.train.training import History, Training
from sweep.folder import RunFolder
from sweep.folder.records import Records
from sweep.plan.folds import ScoredFrames

if TYPE_CHECKING:
    from sweep.trials.pace import Paces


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
    dataset: Dataset
    split: Split
    storage: RunFolder
    probe: str
    resources: Resources
    scored: ScoredFrames | None = None
    """Set if it holds out a fold."""
    validates: bool = True
    """Along the way, for the curves and for early stopping."""

    def records_in(self, folder: RunFolder) -> Records:
        return folder.records(self.key, self.dataset, self.scored)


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


class Executor(Protocol):
    """Runs `worker.work` on jobs, and passes on their updates."""

    def have_gpus(self) -> bool: ...

    def paces(self, dataset: Dataset) -> "Paces | None":
        """None if this machine is not like those that the trials will run on."""

    def rounds(self, trials: int) -> float:
        """How many times as long so many trials take as one."""

    @property
    def resources(self) -> Resources: ...

    @property
    def can_grow(self) -> bool: ...

    def launch_failures(self) -> list[str]:
        """Why nodes could not be added lately."""

    def run(
        self,
        jobs: Sequence[Job],
        on_update: Callable[[Job, Update], None],
        on_tick: Callable[[], None],
        stoppable: Collection[str],
    ) -> None: ...

    def close(self) -> None: ...
