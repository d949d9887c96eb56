"""What a plan knows of a trainer. trials/job.py has the rest: training, and detecting."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from detector.data.dataset import Dataset, Frame, Frames

Varied = dict[str, Any]
Settings = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Training(ABC):
    """All that decides what a trial's model detects."""

    frames: Frames
    classes: list[str]
    seed: int
    steps: int
    """Its progress is counted in these."""
    shake: float = 0.0
    """The longest trail of random motion blur, as a share of a frame's shorter side."""
    output_file: ClassVar[str]
    """The name under which what it leaves is stored."""

    @property
    @abstractmethod
    def key(self) -> str:
        """A name for its content, by which every later version finds it again."""

    @property
    @abstractmethod
    def settings(self) -> Settings:
        """To be shown and logged."""

    @property
    @abstractmethod
    def length(self) -> dict[str, int]:
        """Its `steps` or its `epochs`, if that is known."""

    @property
    def files(self) -> dict[str, str]:
        """The paths of those that a node needs besides the frames, by digest."""
        return {}


class Task(NamedTuple):
    """What a trial asks a trainer for."""

    dataset: Dataset
    frames: Frames
    seed: int
    varied: Varied
    budget: int
    """It gets the updates that so many frames would."""
    shake: float
    scored: Frames
    """All that its detections may be scored on."""


class Owner(NamedTuple):
    """What a run folder belongs to. Work that differs in any of these is never compared."""

    recipe: Settings
    version: int
    number_types: list[str]


class Words(NamedTuple):
    model: str
    """As in "This holds for ..."."""
    setting: str
    """The same in brief."""


class TrainingPlanner(ABC):
    preset: Any = None
    """What `--preset` came to, if it applies."""
    variants: Sequence[Varied] = ({},)
    image_size: int | None = None
    """The shorter side of the model's input, if it is known."""
    usual_steps: int | None = None
    """Of a training that is given time to learn."""

    @abstractmethod
    def training(self, task: Task) -> Training: ...

    @property
    @abstractmethod
    def owner(self) -> Owner: ...

    @property
    @abstractmethod
    def settings(self) -> Settings:
        """Those that `--vary` changes."""

    @property
    @abstractmethod
    def folder_name(self) -> tuple[str, Settings]:
        """A word for the default run folder, and what else tells it from others."""

    @abstractmethod
    def words(self, varied: Varied) -> Words: ...

    @abstractmethod
    def notes(self) -> list[str]:
        """For the plan."""

    def seen_among(self, frames: Sequence[Frame]) -> set[Frame]:
        """Those that the weights which it starts from have trained on."""
        return set()
