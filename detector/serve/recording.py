"""A folder of frames and videos, with what the journal holds of each."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from blur.times import times_in_names
from blur.tree import is_video
from detector.serve.journal import STILL, FrameRecord, Journal
from detector.serve.model_folder import ModelConfig
from detector.serve.prediction import Prediction, predicted

if TYPE_CHECKING:
    from blur.images import Pixels


class Row(NamedTuple):
    file: str
    record: FrameRecord
    prediction: Prediction

    @property
    def name(self) -> str:
        number = self.record.number
        return self.file if number == STILL else f"{self.file}#{number}"


@dataclass(frozen=True)
class Recording:
    folder: Path
    names: Callable[[], Iterator[str]]
    every: float
    journal: Journal
    config: ModelConfig

    def files(self) -> Iterator[tuple[str, str | None, Iterator[Row]]]:
        """Each with the cause that the journal has for it, and its rows so far."""
        for _, same_folder in groupby(self.names(), posixpath.dirname):
            names = list(same_folder)
            times = times_in_names(name for name in names if not is_video(name))
            for name in names:
                key = self.journal.key_of(name)
                yield name, self.journal.cause(key), self._rows(name, key, times.get(name))

    def _rows(self, name: str, key: str, named_time: datetime | None) -> Iterator[Row]:
        for record in self.journal.records(key):
            prediction = predicted(self.config, record.score, record.scale, record.detections)
            yield Row(name, record._replace(time=record.time or named_time), prediction)

    def pixels(self, file: str, numbers: Collection[int]) -> Iterator[tuple[int, "Pixels"]]:
        """Those frames again, one at a time, as far as they can still be read."""
        from blur.images import UnreadableImage, decode, read_bytes

        with suppress(UnreadableImage):
            if numbers and not is_video(file):
                yield STILL, decode(read_bytes(self.folder / file)).pixels
            elif numbers:
                from blur.video import video_frames

                frames = video_frames(self.folder / file, self.every, lambda n: n in numbers)
                yield from ((f.number, f.pixels) for f in islice(frames, len(numbers)))
