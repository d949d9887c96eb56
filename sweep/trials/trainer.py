"""The seam: a trainer takes a trial and gives detections. sweep/trainers/ has two."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from blur.measures import Measure
from detector.data.dataset import Dataset
from sweep.folder.records import Records
from sweep.plan import Trial
from sweep.plan.trainer import Training, TrainingPlanner
from sweep.trials.job import Executor, Resources, Train


class Work(NamedTuple):
    trial: Trial
    steps: int
    """Those that are left."""


class Estimate(Struct, frozen=True):
    """The rest is None where the trials could not be timed."""

    trainings: int
    steps: int
    seconds: int | None = None
    disk_bytes: int | None = None
    device: str | None = None
    number_type: str | None = None

    @classmethod
    def untimed(cls, rounds: Sequence[Sequence[Work]]) -> "Estimate":
        steps = [work.steps for works in rounds for work in works]
        return cls(sum(map(bool, steps)), sum(steps)) if any(steps) else cls(0, 0, 0, 0)


class Usage(NamedTuple):
    """What the sweep has found out about using a model."""

    confidence: float
    count_confidence: float | None
    empty_frames: int | None
    measure: Measure | None
    blur_threshold: float
    score_size: int | None
    expects_restored: bool


class Trainer(TrainingPlanner):
    may_be_broken = False
    """Its first training then runs alone."""

    @property
    @abstractmethod
    def train(self) -> Train:
        """It is sent to the nodes, so it is a plain function."""

    def estimate(
        self, rounds: Sequence[Sequence[Work]], dataset: Dataset, executor: Executor
    ) -> tuple[Estimate, Callable[[float], None]]:
        """The cost, and a function that learns how many times as long the work really took."""
        return Estimate.untimed(rounds), lambda factor: None

    def memory_bound(self, training: Training, resources: Resources) -> int | None:
        return None

    def own_model_folder(self, records: Records) -> str | None:
        """Within the run folder, if it keeps its models itself. If not, it has `model_files`."""
        return None

    def model_files(
        self, training: Training, dataset: Dataset, records: Records, usage: Usage
    ) -> Mapping[str, bytes]:
        return {}
