"""Detecting in the files of a recording that its journal does not hold yet."""

from collections.abc import Callable, Iterator
from itertools import chain, groupby
from typing import NamedTuple

from blur.images import UnreadableImage, decode, read_bytes
from blur.support.console import echo
from blur.support.parallel import map_ahead
from blur.tree import is_video
from detector.serve.detector import Detector, Prepared
from detector.serve.journal import STILL, FrameRecord
from detector.serve.recording import Recording


class _Step(NamedTuple):
    """A frame, the end of a file, or both."""

    key: str
    record: FrameRecord | None
    cause: str | None
    """Set at a file's end."""
    prepared: Prepared | None = None


def scan(
    recording: Recording,
    names: Iterator[str],
    detector: Detector,
    *,
    skip_blurry: bool,
    batch_size: int,
    on_progress: Callable[[float], object],
) -> None:
    """`on_progress` is told how many of the files are done."""
    journal, done = recording.journal, 0

    def of_still(file: tuple[str, str]) -> _Step:
        name, key = file
        try:
            image = decode(read_bytes(recording.folder / name))
        except UnreadableImage as error:
            return _unreadable(name, key, error)
        prepared = detector.prepare(image.pixels, skip_blurry=skip_blurry)
        return _Step(key, FrameRecord(STILL, None, image.taken, *prepared[:2], None), "", prepared)

    def of_video(name: str, key: str) -> Iterator[_Step]:
        from blur.video import VideoFrame, video_frames

        def of_frame(frame: VideoFrame) -> _Step:
            prepared = detector.prepare(frame.pixels, skip_blurry=skip_blurry)
            return _Step(key, FrameRecord(*frame[:3], *prepared[:2], None), None, prepared)

        end, last, before = _Step(key, None, ""), journal.last_number(key), done

        def frames() -> Iterator[VideoFrame]:
            nonlocal end
            try:
                yield from video_frames(
                    recording.folder / name,
                    recording.every,
                    lambda number: number > last,
                    lambda share: on_progress(before + share),
                )
            except UnreadableImage as error:
                end = _unreadable(name, key, error)

        yield from map_ahead(of_frame, frames(), ahead=1)  # a full frame may take 100 MB
        yield end

    files = ((name, journal.key_of(name)) for name in names)
    steps = chain.from_iterable(
        (step for file in run for step in of_video(*file)) if videos else map_ahead(of_still, run)
        for videos, run in groupby(files, lambda file: is_video(file[0]))
    )
    for step, found in detector.detect_each(((s, s.prepared) for s in steps), batch_size):
        if step.record:
            journal.add(step.key, step.record._replace(detections=found))
        if step.cause is not None:
            journal.finish(step.key, step.cause)
            on_progress(done := done + 1)


def _unreadable(name: str, key: str, error: UnreadableImage) -> _Step:
    echo(f"{name}: {error}")
    return _Step(key, None, str(error))
