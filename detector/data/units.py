"""Units: frames that are not independent of each other, and leaks of them between splits."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

from blur.support.errors import InputError
from blur.support.values import grouped
from detector.data.dataset import Frame, Split
from detector.data.problems import Kind, Problem
from detector.data.readers.names import natural_order, own_folders
from detector.data.resemblance import Looks, Pair, find_copies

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


def find_units(frames: Sequence[Frame], neighbours: Sequence[Pair], looks: Looks) -> dict[str, str]:
    """The unit of each frame that is not alone: the user's group, else what the data shows."""
    from scipy.cluster.hierarchy import DisjointSet

    if any(frame.group is not None for frame in frames):
        families, neighbours = list(grouped(frames, lambda frame: frame.group).values()), []
    else:
        variants = (frame for frame in frames if ".rf." in posixpath.basename(frame.name))
        siblings = grouped(variants, lambda f: posixpath.basename(f.name).rpartition(".rf.")[0])
        families = [same for same in siblings.values() if len(same) <= _MOST_SIBLINGS]
    joined = DisjointSet(frame.name for frame in frames)
    related = (pair for family in families for pair in pairwise(family))
    for one, other in (*related, *neighbours, *find_copies(frames, frames, looks)):
        joined.merge(one.name, other.name)
    units = (sorted(names, key=natural_order) for names in joined.subsets() if len(names) > 1)
    return {name: names[0] for names in units for name in names}


def copies_in_training(splits: Splits, looks: Looks) -> Iterator[Problem]:
    held_out = [*splits.get("val", ()), *splits.get("test", ())]
    for frame, other in dict(find_copies(splits.get("train", ()), held_out, looks)).items():
        message = f"left out of training, as a copy of {other.name}, which is held out"
        yield Problem(Kind.copy_across_splits, frame.name, message)


def find_leaks(splits: Splits, neighbours: Sequence[Pair], looks: Looks) -> Iterator[Problem]:
    """What flatters AP, once the copies are out of training."""
    for frame, other in dict(
        find_copies(splits.get("test", ()), splits.get("val", ()), looks)
    ).items():
        yield Problem(
            Kind.copy_across_splits, frame.name, f"in test, and a copy of {other.name} in val"
        )

    split_of = {frame.name: split for split, frames in splits.items() for frame in frames}
    both_ways = (pair for one, other in neighbours for pair in ((one, other), (other, one)))
    trained = {
        one.name: other.name for one, other in both_ways if split_of.get(other.name) == "train"
    }
    for name, other_name in trained.items():
        if (split := split_of.get(name, "train")) != "train":
            message = f"in {split}, and looks like its neighbour {other_name} in train"
            yield Problem(Kind.neighbour_across_splits, name, message)

    frames = (frame for frames in splits.values() for frame in frames if frame.group is not None)
    for group, members in grouped(frames, lambda frame: frame.group).items():
        if len(sides := grouped(members, lambda frame: split_of[frame.name])) > 1:
            message = f"its group {group} is in {' and '.join(sides)}"
            yield Problem(Kind.group_across_splits, list(sides.values())[-1][0].name, message)


def _folder_at(name: str, level: int) -> str:
    folders = own_folders(name.split("/")[:-1])
    if abs(level) > len(folders):
        raise InputError(
            f"--group-by {level}: {name} has no folder at that level (`images` and the splits' "
            "folders do not count). Give a pattern on the name instead, such as '^(p[0-9]+)_'."
        )
    return "/".join(folders[:level]) if level > 0 else folders[level]
