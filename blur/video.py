"""Frames from a video file, one at a time."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from blur.images import Pixels, UnreadableImage

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # we report bad files by name
# Some containers only estimate their count of frames.
_LEAST_SHARE_READ = 0.9
_ROUNDING_SECONDS = 1e-3


def video_frames(path: Path, every: float) -> Iterator[tuple[int, Pixels]]:
    """The first frame of each `every` seconds, upright, with its number from 0. With 0, all."""
    if not path.is_file():
        raise UnreadableImage("not a regular file")
    try:
        file = path.open("rb")
    except OSError as error:
        raise UnreadableImage(error.strerror) from error
    with file:
        video = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        try:
            yield from _sampled(video, every)
        finally:
            video.release()


def _sampled(video: cv2.VideoCapture, every: float) -> Iterator[tuple[int, Pixels]]:
    declared, rate = video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)
    count, last = 0, -1.0
    while video.grab():
        # By each frame's own time where there is one, since phones vary their rate. Some files'
        # times go back and forth.
        seconds = video.get(cv2.CAP_PROP_POS_MSEC) / 1000 or count / rate
        if (turn := (seconds + _ROUNDING_SECONDS) // every if every else count) > last:
            is_whole, pixels = video.retrieve()
            if not is_whole:
                raise UnreadableImage(f"the video is damaged at frame {count:,}")
            last = turn
            yield count, pixels  # type: ignore[misc]
        count += 1
    if not count:
        raise UnreadableImage("the video is damaged, or its codec is not known. Save it as H.264")
    if count < _LEAST_SHARE_READ * declared - 2 and seconds < _LEAST_SHARE_READ * declared / rate:
        raise UnreadableImage(f"the video ends after {count:,} of its {declared:,.0f} frames")
