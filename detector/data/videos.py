"""Which frames come from one video or burst: by the labels, or by times, names and thumbnails."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from blur.support.values import grouped
from blur.times import seconds_of, time_in
from detector.data.copies import Pair, Thumbnails
from detector.data.dataset import Frame
from detector.data.neighbours import find_neighbours
from detector.data.readers.listing import PlaceInVideo
from detector.data.readers.names import natural_order, own_folders, without_split_words

_LONGEST_PAUSE_SECONDS = 60
# More frames with one time have it from a clock that was not set, or from their video's name.
_MOST_IN_A_SECOND = 30
# A numbered series is one video if this share of its neighbours look alike.
_FOOTAGE = 0.25
# Where nearly all frames are numbered through, the names tell no video from another.
_NEARLY_ALL = 0.9
_NAMES_A_VIDEO = re.compile(r"(?i)[._-](mp4|mov|avi|mkv|webm|m4v|mts|mpg)[._/-]")
_ROBOFLOW_ENDING = re.compile(r"(_[a-zA-Z]{3,4})?\.rf\.\w+$")


def find_videos(
    frames: Sequence[Frame],
    declared: Mapping[str, PlaceInVideo],
    exif_times: Mapping[str, float],
    thumbnails: Thumbnails,
) -> list[list[Frame]]:
    """Each in the order of its frames. What the labels declare of a frame is all that counts."""
    from scipy.cluster.hierarchy import DisjointSet

    others = [frame for frame in frames if frame.name not in declared]
    times, neighbours = _times(others, exif_times), find_neighbours(others, thumbnails)
    named = grouped((f for f in frames if f.name in declared), lambda f: declared[f.name].video)
    families = (*named.values(), *_numbered_videos(others, neighbours))
    joined = DisjointSet(frames)
    for pair in (*(p for f in families for p in pairwise(f)), *neighbours, *_bursts(others, times)):
        joined.merge(*pair)

    def place(frame: Frame) -> tuple[object, ...]:
        known = declared[frame.name].number if frame.name in declared else times.get(frame.name, 0)
        return known, natural_order(posixpath.basename(frame.name)), frame.name

    return [sorted(video, key=place) for video in joined.subsets() if len(video) > 1]


def _times(frames: Sequence[Frame], exif_times: Mapping[str, float]) -> dict[str, float]:
    found = {f.name: exif_times.get(f.digest) or seconds_of(time_in(f.name)) for f in frames}
    counts = Counter(found.values())
    is_stopped = len(counts) == 1
    return {
        name: time
        for name, time in found.items()
        if time and counts[time] <= _MOST_IN_A_SECOND and not is_stopped
    }


def _bursts(frames: Sequence[Frame], times: Mapping[str, float]) -> Iterator[Pair]:
    """Two people's cameras may run at once, so only frames that are named alike are joined."""
    timed = sorted((f for f in frames if f.name in times), key=lambda frame: times[frame.name])
    for row in grouped(timed, _camera).values():
        for one, other in pairwise(row):
            if times[other.name] - times[one.name] <= _LONGEST_PAUSE_SECONDS:
                yield one, other


def _camera(frame: Frame) -> tuple[str, ...]:
    *folders, stem = _own_path(frame).split("/")
    return *folders, re.split("[0-9]{4}", stem)[0]


def _numbered_videos(frames: Sequence[Frame], neighbours: Sequence[Pair]) -> Iterator[list[Frame]]:
    """Such as `lunch_0001.jpg` and on, however much the camera shakes between two of them."""
    series = {frame.name: _series(frame) for frame in frames}
    continued = {one.name for one, other in neighbours if series[one.name] == series[other.name]}
    for pattern, same in grouped(frames, lambda frame: series[frame.name]).items():
        # Files of one name in several splits' folders are numbered apart, and so other videos.
        is_apart = len({posixpath.basename(frame.name) for frame in same}) < len(same)
        for row in grouped(same, _folder).values() if is_apart else [same]:
            is_footage = sum(frame.name in continued for frame in row) >= _FOOTAGE * len(row)
            is_one_of_several = len(same) < _NEARLY_ALL * len(frames)
            if _NAMES_A_VIDEO.search(pattern) or (is_footage and is_one_of_several):
                yield row


def _folder(frame: Frame) -> str:
    return posixpath.dirname(frame.name)


def _series(frame: Frame) -> str:
    """Its name with `#` for its number: the last of three digits or more, or else the last."""
    path = _own_path(frame)
    numbers = list(re.finditer("[0-9]+(?=[^/]*$)", path))
    if not (number := max(numbers, key=lambda n: (len(n[0]) >= 3, n.start()), default=None)):
        return path
    return f"{path[: number.start()]}#{path[number.end() :]}"


def _own_path(frame: Frame) -> str:
    *folders, file = frame.name.split("/")
    stem = _ROBOFLOW_ENDING.sub("", posixpath.splitext(file)[0])
    return "/".join([*own_folders(folders), without_split_words(stem)])
