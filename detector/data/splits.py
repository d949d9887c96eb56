"""Drawing the splits that a dataset lacks, and finding leaks between those it has."""

import math
import posixpath
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from blur.support.errors import InputError
from blur.support.values import grouped
from detector.data.dataset import SPLITS, Frame, Split
from detector.data.problems import Kind, Problem
from detector.data.readers.names import natural_order, own_folders

PAPER_SHARES: dict[Split, float] = {"train": 0.80, "val": 0.11, "test": 0.09}
# About four runs for validation and three for test; at most an hour of frames 15 s apart.
_RUNS = 36
_LONGEST_RUN = 240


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


def draw_splits(
    frames: Sequence[Frame], wanted: Sequence[Split], seed: int
) -> dict[Split, list[Frame]]:
    """Deal whole groups, or else runs of neighbours, into `wanted`. The rest is for training."""
    ordered = sorted(frames, key=lambda frame: natural_order(frame.name))
    units = _groups(ordered) if ordered[0].group is not None else _runs(ordered)
    random.Random(seed).shuffle(units)
    whole = PAPER_SHARES["train"] + sum(PAPER_SHARES[split] for split in wanted)
    splits: dict[Split, list[Frame]] = {}
    for split in wanted:
        if len(units) > 1:
            splits[split], units = _take(units, len(frames) * PAPER_SHARES[split] / whole)
    return {"train": [frame for unit in units for frame in unit], **splits}


def find_leaks(splits: Mapping[Split, Sequence[Frame]]) -> Iterator[Problem]:
    first_copy: dict[str, tuple[Split, str]] = {}
    splits_of_group: dict[str, dict[Split, str]] = defaultdict(dict)
    for split in SPLITS:
        for frame in splits.get(split, ()):
            first_split, name = first_copy.setdefault(frame.digest, (split, frame.name))
            if first_split != split:
                message = f"in {split}, and the same as {name} in {first_split}"
                yield Problem(Kind.copy_across_splits, frame.name, message)
            if frame.group is not None:
                splits_of_group[frame.group].setdefault(split, frame.name)
    for group, examples in splits_of_group.items():
        if len(examples) > 1:
            message = f"its group {group} is in {' and '.join(examples)}"
            yield Problem(Kind.group_across_splits, list(examples.values())[-1], message)


def _folder_at(name: str, level: int) -> str:
    folders = own_folders(name.split("/")[:-1])
    if abs(level) > len(folders):
        raise InputError(
            f"--group-by {level}: {name} has no folder at that level (`images` and the splits' "
            "folders do not count). Give a pattern on the name instead, such as '^(p[0-9]+)_'."
        )
    return "/".join(folders[:level]) if level > 0 else folders[level]


def _runs(ordered: Sequence[Frame]) -> list[list[Frame]]:
    """A copy joins the run of its first occurrence."""
    length = min(_LONGEST_RUN, max(math.ceil(len(ordered) / _RUNS), 2 if len(ordered) >= 16 else 1))
    run_of: dict[str, int] = {}
    for position, frame in enumerate(ordered):
        run_of.setdefault(frame.digest, position // length)
    return list(grouped(ordered, lambda frame: run_of[frame.digest]).values())


def _groups(ordered: Sequence[Frame]) -> list[list[Frame]]:
    """Groups that share a copy are dealt as one."""
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(frame.group for frame in ordered)
    group_of: dict[str, str | None] = {}
    for frame in ordered:
        joined.merge(frame.group, group_of.setdefault(frame.digest, frame.group))
    return list(grouped(ordered, lambda frame: joined[frame.group]).values())


def _take(units: list[list[Frame]], target: float) -> tuple[list[Frame], list[list[Frame]]]:
    """Take each unit that brings the count nearer to `target`, and at least one."""
    taken: list[Frame] = []
    left = []
    for unit in units:
        if len(taken) + len(unit) / 2 < target:
            taken += unit
        else:
            left.append(unit)
    if not taken:
        taken = min(left, key=len)
        left.remove(taken)
    return taken, left
