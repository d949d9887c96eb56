"""Frames from a video file, by its own time stamps."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer

from blur.images import Pixels, UnreadableImage
from blur.times import time_in
from blur.video.decoding import NeedsEveryFrame, decode_every_frame, decode_sparsely
from blur.video.sampling import Sampler
from blur.video.source import UNKNOWN, open_source

# A camera whose clock was never set starts in 1904, 1970 or 2000.
_FIRST_REAL_YEAR = 2002


class VideoFrame(NamedTuple):
    number: int
    """Among all of the video's frames, from 0."""
    seconds: float | None
    """From its first frame. None if it has neither time stamps nor a frame rate."""
    time: datetime | None
    pixels: Pixels
    """Upright, in BGR."""


def video_frames(
    path: Path,
    every: float,
    is_wanted: Callable[[int], bool] = lambda number: True,
    on_progress: Callable[[float], object] = lambda share: None,
) -> Iterator[VideoFrame]:
    """The first frame of each `every` seconds, or with 0 all, if its number `is_wanted`.

    A file that is cut off gives the frames that it has, and then raises.
    """
    given = -1
    for decode in (decode_sparsely, decode_every_frame):
        with suppress(NeedsEveryFrame), open_source(path, on_progress) as source:
            sampler, start = Sampler(every, source.rate), _start_of(path, source.container)
            for place, frame in decode(source, sampler, is_wanted):
                if place.turn > given:
                    given, seconds = place.turn, place.seconds
                    time = None if seconds is None else start and start + timedelta(seconds=seconds)
                    yield VideoFrame(place.number, seconds, time, _upright(frame))
            if not sampler.count:
                raise UnreadableImage(UNKNOWN)
            source.refuse_if_incomplete()
            return


def _start_of(path: Path, container: InputContainer) -> datetime | None:
    """Its name and Apple's tag have the local time. The usual tag has UTC, and keeps saying so."""
    tags = container.metadata
    if local := time_in(path.name) or time_in(tags.get("com.apple.quicktime.creationdate", "")):
        return local
    with suppress(ValueError):
        created = datetime.fromisoformat(tags.get("creation_time", ""))
        return created if created.year >= _FIRST_REAL_YEAR else None
    return None


def _upright(frame: av.VideoFrame) -> Pixels:
    pixels = frame.to_ndarray(format="bgr24")
    return cast(Pixels, np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90))))
