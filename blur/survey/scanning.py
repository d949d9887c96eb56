"""Scoring a tree of frames and videos, in constant memory."""

import heapq
import math
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from blur import index
from blur.measures import BRIGHTNESS, MOTION, frame_score
from blur.support.console import progress
from blur.support.errors import InputError, listed
from blur.support.parallel import map_ahead
from blur.survey.shares import Tally, is_blurry
from blur.tree import find_images, is_video

if TYPE_CHECKING:
    from blur.images import Pixels

WORST, BIN_WIDTH = 8, 5
_FILES_AT_ONCE = 2000


class Scored(NamedTuple):
    name: str
    source: str
    """Its video, or its folder."""
    motion: float
    brightness: float
    pixels: "Pixels | None" = None
    """A video frame's, which could not be read again as cheaply as a file."""


@dataclass
class Survey(Tally):
    folder: Path = Path()
    by_source: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    histogram: Counter[int] = field(default_factory=Counter)
    """Of the motion scores, by the lower edge of each bin."""
    blurriest: list[Scored] = field(default_factory=list)
    darkest: list[Scored] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)

    def note(self, frame: Scored) -> None:
        self.add(frame.motion, frame.brightness)
        self.by_source[frame.source].add(frame.motion, frame.brightness)
        self.histogram[int(frame.motion // BIN_WIDTH) * BIN_WIDTH] += 1
        self.darkest = _lowest(self.darkest, frame, lambda each: each.brightness)
        if is_blurry(0, frame.brightness):  # unless it is black
            self.blurriest = _lowest(self.blurriest, frame, lambda each: each.motion)


def survey_frames(path: str | Path, *, every: float = 1.0) -> Survey:
    """Of an image, a video or a folder tree of them. A video gives a frame each `every` seconds."""
    if not 0 <= every < math.inf:
        raise InputError(f"--every {every} is no time. Give 0 or more seconds.")
    folder, names = find_images(Path(path), videos=True)
    survey, files, done = Survey(folder=folder), names(), 0
    with progress("Surveying files", sum(1 for _ in names())) as show_total:

        def show(more: int = 0) -> None:
            show_total(done + more)

        while batch := list(islice(files, _FILES_AT_ONCE)):
            images = [name for name in batch if not is_video(name)]
            _note_images(survey, images, show)
            done += len(images)
            for name in filter(is_video, batch):
                for frame in _score_video(survey, name, every):
                    survey.note(frame)
                    show()
                done += 1
    if not survey.frames:
        causes = [f"{name}: {cause}" for name, cause in survey.unreadable.items()]
        raise InputError(f"nothing in {path} could be read.{listed(causes)}")
    return survey


def _note_images(survey: Survey, names: list[str], on_progress: Callable[[int], object]) -> None:
    files = [os.path.join(survey.folder, name) for name in names]
    outcomes = index.measure(files, [MOTION, BRIGHTNESS], on_progress=on_progress)
    for name, found in zip(names, outcomes, strict=True):
        if isinstance(found, index.Unreadable):
            survey.unreadable[name] = found.cause
        else:
            source = f"{posixpath.dirname(name) or '.'}/"
            survey.note(Scored(name, source, found.of(MOTION), found.of(BRIGHTNESS)))


def _score_video(survey: Survey, name: str, every: float) -> Iterator[Scored]:
    from blur.images import UnreadableImage
    from blur.survey.sheet import centre_of
    from blur.video import VideoFrame, video_frames

    def frames() -> Iterator[VideoFrame]:
        try:
            yield from video_frames(survey.folder / name, every)
        except UnreadableImage as error:
            survey.unreadable[name] = str(error)

    def score(frame: VideoFrame) -> Scored:
        number, pixels = frame.number, frame.pixels
        motion, brightness = (frame_score(pixels, measure) for measure in (MOTION, BRIGHTNESS))
        return Scored(f"{name}#{number}", name, motion, brightness, centre_of(pixels).copy())

    return map_ahead(score, frames(), ahead=2)


def _lowest(kept: list[Scored], frame: Scored, key: Callable[[Scored], float]) -> list[Scored]:
    if len(kept) == WORST and key(frame) >= key(kept[-1]):
        return kept
    return heapq.nsmallest(WORST, [*kept, frame], key)
