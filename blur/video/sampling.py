"""Which of a video's frames are looked at, and how far into it each lies."""

from typing import NamedTuple

from blur.images import UnreadableImage

_ROUNDING_SECONDS = 1e-3
# Time stamps that go back further than this start another recording, joined to the one before.
_LONGEST_STEP_BACK = 0.5


class Place(NamedTuple):
    number: int
    seconds: float | None
    turn: int
    """Which stretch of `every` seconds it lies in."""


class Sampler:
    """It is told of every frame, in the order in which they are shown."""

    def __init__(self, every: float, rate: float | None) -> None:
        self.every, self._step = every, 1 / rate if rate else None
        self.count, self._turn = 0, -1
        self._seconds: float | None = None
        self._offset = self._stamp = 0.0

    def place(self, stamp: float | None) -> Place | None:
        """That of the next frame, if it is the first of its stretch."""
        number, self.count = self.count, self.count + 1
        seconds = self._advance(stamp)
        if seconds is None and self.every:
            raise UnreadableImage(
                "the stream does not say its frame rate. Give --every 0, or give it one, as with "
                "`ffmpeg -r 30 -i IN -c copy OUT.mkv`"
            )
        turn = int(((seconds or 0) + _ROUNDING_SECONDS) // self.every) if self.every else number
        if turn <= self._turn:
            return None
        self._turn = turn
        return Place(number, None if seconds is None else round(seconds, 3), turn)

    def skip_damaged(self) -> None:
        self.count += 1

    def _advance(self, stamp: float | None) -> float | None:
        if stamp is None and self._step is None:
            return None
        expected = 0 if self._seconds is None else self._seconds + (self._step or 0)
        if stamp is None:
            self._seconds = expected
            return expected
        if self._seconds is None or stamp < self._stamp - _LONGEST_STEP_BACK:
            self._offset = expected - stamp
        self._stamp, self._seconds = stamp, max(self._seconds or 0, stamp + self._offset)
        return self._seconds
