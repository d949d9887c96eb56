"""The time that the whole sweep has left."""

import time
from collections.abc import Callable

from sweep.trials.trainer import Estimate

# From this share of the steps on, the sweep's own pace says more than the estimate.
_LEAST_SHARE_TO_LEARN_FROM = 0.25
_LEAST_SECONDS_TO_LEARN_FROM = 60


class Clock:
    def __init__(self, estimate: Estimate, correct: Callable[[float], None]) -> None:
        self.estimate, self._correct = estimate, correct
        self._began = time.monotonic()
        self._steps: dict[str, tuple[int, int]] = {}

    def note(self, training: str, step: int) -> None:
        first, _ = self._steps.get(training, (step, step))
        self._steps[training] = first, step

    def seconds_left(self) -> float | None:
        elapsed, share = time.monotonic() - self._began, self._share_done()
        if self.estimate.seconds and share < _LEAST_SHARE_TO_LEARN_FROM:
            return self.estimate.seconds * (1 - share)
        return elapsed * max(0, 1 - share) / share if share else None

    def learn(self) -> None:
        """If the sweep did just what was foreseen, its time corrects the remembered pace."""
        foreseen = self.estimate.seconds or 0
        if foreseen > _LEAST_SECONDS_TO_LEARN_FROM and self._share_done() == 1:
            self._correct((time.monotonic() - self._began) / foreseen)

    def _share_done(self) -> float:
        return sum(last - first for first, last in self._steps.values()) / max(
            1, self.estimate.steps
        )
