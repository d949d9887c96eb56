"""Episodes: when any class was in view, with short gaps bridged."""

import heapq
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from blur.times import seconds_of
from detector.serve.recording import Row

SHOWN_FRAMES = 3
_EPOCH = datetime(1970, 1, 1)


class Track(NamedTuple):
    """Frames on one clock: a folder's that have a time of day, or else one video's."""

    name: str
    has_dates: bool
    zone: str = ""
    """Such as `+00:00`, if their times name one."""

    def moment(self, seconds: float) -> str:
        """In ISO 8601 where the time is known."""
        if not self.has_dates:
            return f"{seconds:.10g}"
        return iso(_EPOCH + timedelta(seconds=seconds)) + self.zone


class KeyFrame(NamedTuple):
    score: float
    file: str
    number: int
    name: str


@dataclass
class Span:
    start: float
    end: float
    frames: int = 1
    files: set[str] = field(default_factory=set)
    """Two at most, which tells whether there is just one."""
    classes: Counter[str] = field(default_factory=Counter)
    sharpest: list[KeyFrame] = field(default_factory=list)

    def extend(self, other: "Span") -> None:
        self.end, self.frames = max(self.end, other.end), self.frames + other.frames
        self.files |= other.files if len(self.files) < 2 else set()
        self.classes += other.classes
        self.sharpest = heapq.nlargest(SHOWN_FRAMES, self.sharpest + other.sharpest)


class Spans:
    """Frames that come in order are joined at once, so a long video takes no more memory."""

    def __init__(self, gap: float) -> None:
        self._gap, self._tracks = gap, dict[Track, list[Span]]()

    def add(self, track: Track, span: Span) -> None:
        spans = self._tracks.setdefault(track, [])
        if spans and spans[-1].start <= span.start <= round(spans[-1].end + self._gap, 3):
            spans[-1].extend(span)
        else:
            spans.append(span)

    def __iter__(self) -> Iterator[tuple[Track, Span]]:
        joined = Spans(self._gap)
        for track, spans in sorted(self._tracks.items()):
            for span in sorted(spans, key=lambda span: span.start):
                joined.add(track, span)
        self._tracks = joined._tracks
        return ((track, span) for track, spans in self._tracks.items() for span in spans)


class Episodes:
    def __init__(self, gap: float, shortest: float) -> None:
        self._present, self._shortest = Spans(gap), shortest
        self.recorded, self.timeless = Spans(max(gap, 120)), 0

    def add(self, row: Row) -> None:
        time, seconds, prediction = row.record.time, row.record.seconds, row.prediction
        if time:
            track = Track(
                posixpath.dirname(row.file) or ".", True, iso(time.replace(microsecond=0))[19:]
            )
            seconds = seconds_of(time.replace(tzinfo=None))
        else:
            track = Track(row.file, False)
        if seconds is None:
            self.timeless += 1
            return
        self.recorded.add(track, Span(seconds, seconds))
        if prediction.present:
            best = prediction.confident or (prediction.detections or [])[:1]
            key_frame = KeyFrame(prediction.blur_score, row.file, row.record.number, row.name)
            classes = Counter({detection.name for detection in best})
            self._present.add(track, Span(seconds, seconds, 1, {row.file}, classes, [key_frame]))

    def __iter__(self) -> Iterator[tuple[Track, Span]]:
        return ((t, s) for t, s in self._present if round(s.end - s.start, 3) >= self._shortest)


def iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds")
