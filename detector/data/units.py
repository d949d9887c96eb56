"""Units: frames that are not independent of each other, and leaks of them between splits."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from blur.index import Measurement
from blur.support.errors import InputError
from blur.support.values import grouped
from blur.thumbnails import DETAILED_SIDE
from detector.data.copies import Pair, find_copies
from detector.data.dataset import Frame, Split
from detector.data.inspection import measure_again
from detector.data.problems import Kind, Problem
from detector.data.readers.listing import Listing
from detector.data.readers.names import natural_order, own_folders
from detector.data.videos import find_videos

# Roboflow makes at most so many variants of a photo. More are photos that had the same name.
_MOST_SIBLINGS = 50
Splits = Mapping[Split, Sequence[Frame]]


def grouper(rule: str) -> Callable[[str], str]:
    """Turn `--group-by` into a function from an image's name to its group."""
    if re.fullmatch(r"-?[1-9][0-9]?", rule):
        return lambda name: _folder_at(name, int(rule))
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise InputError(
            f"--group-by {rule} is not a folder level or a pattern: {error}."
        ) from error

    def matched(name: str) -> str:
        match = pattern.search(posixpath.basename(name)) or pattern.search(name)
        if match is None:
            raise InputError(f"--group-by {rule} does not match {name}. It must match every image.")
        return match[1 if pattern.groups else 0] or ""

    return matched


class Related(NamedTuple):
    splits: dict[Split | None, list[Frame]]
    """Whose frames now have their group, video and unit."""
    copies: list[Pair]
    moments: dict[str, int]
    """The order of the videos' frames, by name. A picture's copies and variants share theirs."""


def relate(
    splits: Mapping[Split | None, list[Frame]],
    listing: Listing,
    measured: Mapping[str, Measurement],
    group_of: Callable[[str], str] | None,
    root: Path,
) -> Related:
    """A unit is the user's group, or else a video or a photo's variants. Copies join either."""
    frames = list({frame.name: frame for side in splits.values() for frame in side}.values())
    thumbnails, videos = {digest: image.thumbnail for digest, image in measured.items()}, []
    if group_of:
        families = list(grouped(frames, lambda frame: group_of(frame.name)).values())
    else:
        variants = (frame for frame in frames if ".rf." in posixpath.basename(frame.name))
        siblings = grouped(variants, lambda f: posixpath.basename(f.name).rpartition(".rf.")[0])
        families = [same for same in siblings.values() if len(same) <= _MOST_SIBLINGS]
        declared = {entry.name: entry.place for entry in listing.entries if entry.place}
        times = {digest: image.taken for digest, image in measured.items() if image.taken}
        videos = find_videos(frames, declared, times, thumbnails)
    video_of = {frame.name: video[0].name for video in videos for frame in video}
    frames = [frame._replace(video=video_of.get(frame.name)) for frame in frames]
    copies = find_copies(frames, thumbnails, partial(_detailed_thumbnails, root))
    unit_of = _first_names([*families, *copies, *videos])

    def related(frame: Frame) -> Frame:
        name = frame.name
        group = group_of(name) if group_of else None
        return frame._replace(group=group, unit=unit_of.get(name), video=video_of.get(name))

    # A view that a video comes back to is another moment of it, though it may count as a copy.
    apart = [(a, b) for a, b in copies if not a.video or a.video != b.video]
    picture, order = _first_names([*families, *apart]), dict[str, int]()
    for name in video_of:
        order.setdefault(picture.get(name, name), len(order))
    firsts = ((frame.name, picture.get(frame.name, frame.name)) for frame in frames)
    moments = {name: order[first] for name, first in firsts if first in order}
    return Related({s: list(map(related, side)) for s, side in splits.items()}, copies, moments)


def find_copies_across(splits: Splits, copies: Sequence[Pair]) -> tuple[set[str], list[Problem]]:
    """The training frames to leave out, and a problem for each copy in an earlier split."""
    picture, left_out, problems = _first_names(copies), set(), []
    held_out: dict[str, tuple[Split, str]] = {}
    for split in ("val", "test", "train"):
        for frame in splits.get(split, ()):
            first = picture.get(frame.name, frame.name)
            home, other = held_out.setdefault(first, (split, frame.name))
            if home == split:
                continue
            message = f"in test, and a copy of {other} in val"
            if split == "train":
                left_out.add(frame.name)
                message = f"left out of training, as a copy of {other}, which is held out"
            problems.append(Problem(Kind.copy_across_splits, frame.name, message))
    return left_out, problems


def find_leaks(splits: Splits) -> Iterator[Problem]:
    """What flatters AP, once the copies are out of training."""
    trained = {f.unit: f.name for f in splits.get("train", ()) if f.unit and f.group is None}
    for split in ("val", "test"):
        for frame in splits.get(split, ()):
            if frame.unit in trained:
                kin = "from one video or burst with" if frame.video else "a variant of"
                message = f"in {split}, and {kin} {trained[frame.unit]} in train"
                yield Problem(Kind.neighbour_across_splits, frame.name, message)

    split_of = {frame.name: split for split, frames in splits.items() for frame in frames}
    frames = (frame for frames in splits.values() for frame in frames if frame.group is not None)
    for group, members in grouped(frames, lambda frame: frame.group).items():
        if len(sides := grouped(members, lambda frame: split_of[frame.name])) > 1:
            message = f"its group {group} is in {' and '.join(sides)}"
            yield Problem(Kind.group_across_splits, list(sides.values())[-1][0].name, message)


def _detailed_thumbnails(root: Path, frames: Sequence[Frame]) -> dict[str, bytes]:
    found = measure_again(root, frames, "Comparing copies", thumbnail_side=DETAILED_SIDE)
    return {image.digest: image.thumbnail for image in found}


def _first_names(families: Iterable[Sequence[Frame]]) -> dict[str, str]:
    """For each frame, the first of all those that it is joined with."""
    from scipy.cluster.hierarchy import DisjointSet

    pairs = [pair for family in families for pair in pairwise(frame.name for frame in family)]
    joined = DisjointSet(name for pair in pairs for name in pair)
    for pair in pairs:
        joined.merge(*pair)
    ordered = (sorted(names, key=natural_order) for names in joined.subsets())
    return {name: names[0] for names in ordered for name in names}


def _folder_at(name: str, level: int) -> str:
    folders = own_folders(name.split("/")[:-1])
    if abs(level) > len(folders):
        raise InputError(
            f"--group-by {level}: {name} has no folder at that level (`images` and the splits' "
            "folders do not count). Give a pattern on the name instead, such as '^(p[0-9]+)_'."
        )
    return "/".join(folders[:level]) if level > 0 else folders[level]
