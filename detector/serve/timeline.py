"""timeline.html: each day as a strip, with each episode's sharpest frames."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import NamedTuple

from blur.pages import picture_uri, render
from blur.support.console import duration
from blur.support.values import grouped
from detector.serve.episodes import SHOWN_FRAMES, Episodes, KeyFrame, Span, Track
from detector.serve.recording import Recording

TIMELINE = "timeline.html"
_DAY, _MOST_PICTURES, _PICTURE_SIZE, _MOST_TICKS = 86400, 300, 360, 6
_TICK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 14400, _DAY)


class _Strip(NamedTuple):
    """A day of one folder, or a video that has no time of day."""

    title: str
    start: float
    length: float
    step: int
    has_dates: bool
    recorded: list[Span]
    episodes: list[Span]

    def style(self, span: Span) -> str:
        left, right = (min(max(self.percent(s), 0), 100) for s in (span.start, span.end))
        return f"left: {left:.2f}%; width: {right - left:.2f}%"

    def percent(self, seconds: float) -> float:
        return 100 * (seconds - self.start) / self.length

    @property
    def ticks(self) -> list[float]:
        return [self.start + n * self.step for n in range(round(self.length / self.step) + 1)]

    def clock(self, seconds: float, *, is_tick: bool = False) -> str:
        minutes, second = divmod(int(seconds % _DAY if self.has_dates else seconds), 60)
        hour, minute = divmod(minutes, 60)
        if not self.has_dates:
            return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
        return f"{hour:02}:{minute:02}" + ("" if is_tick and self.step >= 60 else f":{second:02}")


def render_timeline(recording: Recording, episodes: Episodes) -> str:
    found = list(episodes)
    recorded, present = _by_day(episodes.recorded, whole=True), _by_day(found, whole=False)
    return render(
        __package__,
        "timeline",
        name=recording.folder.absolute().name,
        synthetic=recording.config.synthetic,
        strips=[
            _strip(*key, spans, present.get(key, [])) for key, spans in sorted(recorded.items())
        ],
        count=len(found),
        timeless=episodes.timeless,
        pictures=dict(_pictures(recording, [span for _, span in found])),
        duration=duration,
    )


def _by_day(
    spans: Iterable[tuple[Track, Span]], *, whole: bool
) -> dict[tuple[Track, int], list[Span]]:
    """A span belongs to its first day, or if it is wanted `whole`, to each that it touches."""
    days = defaultdict(list)
    for track, span in spans:
        first, last = (int(s // _DAY) if track.has_dates else 0 for s in (span.start, span.end))
        for day in range(first, (last if whole else first) + 1):
            days[track, day].append(span)
    return days


def _strip(track: Track, day: int, recorded: list[Span], episodes: list[Span]) -> _Strip:
    start, end, title = recorded[0].start, recorded[-1].end, track.name
    if track.has_dates:
        start, end = max(start, day * _DAY), min(end, (day + 1) * _DAY)
        words = [f"{date(1970, 1, 1) + timedelta(day):%A, %d %B %Y}", track.name.lstrip(".")]
        title = " · ".join(filter(None, [*words, track.zone and f"UTC{track.zone}"]))
    step = next((s for s in _TICK_STEPS if (end - start) / s <= _MOST_TICKS), _DAY)
    start = start // step * step
    length = max(1, math.ceil((end - start) / step)) * step
    return _Strip(title, start, length, step, track.has_dates, recorded, episodes)


def _pictures(recording: Recording, spans: list[Span]) -> Iterator[tuple[KeyFrame, str]]:
    """Of very many episodes, each of the longest gets one."""
    each = min(SHOWN_FRAMES, max(1, _MOST_PICTURES // max(1, len(spans))))
    longest = sorted(spans, key=lambda span: span.start - span.end)[:_MOST_PICTURES]
    shown = (key_frame for span in longest for key_frame in span.sharpest[:each])
    for file, key_frames in grouped(shown, lambda key_frame: key_frame.file).items():
        by_number = {key_frame.number: key_frame for key_frame in key_frames}
        for number, pixels in recording.pixels(file, by_number):
            yield by_number[number], picture_uri(pixels, _PICTURE_SIZE)
