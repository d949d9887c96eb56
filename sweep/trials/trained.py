"""A model as a worker has it once its training has ended."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping

from detector.data.dataset import Frames
from detector.detection import CocoResult
from detector.metrics.coco import evaluate
from detector.metrics.matches import Matches


class Trained(ABC):
    @abstractmethod
    def detect(self, frames: Frames) -> Iterable[CocoResult]: ...

    def held_out_matches(self, frames: Frames, category_ids: Mapping[str, int]) -> Matches:
        """For the verdict alone, so it may look at each frame in more ways than one."""
        return evaluate(frames, category_ids, self.detect(frames)).matches

    def save(self, write: Callable[[], None]) -> None:
        """It may make room on a full disk."""
        write()
