"""Which frames are copies of each other, and which are neighbours in a video."""

import math
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from blur.looks import SIDE, is_copy, likeness, outline
from blur.support.values import grouped
from detector.data.dataset import Frame
from detector.data.readers.names import natural_order, own_folders

Looks = Mapping[str, bytes]
"""By digest."""
Pair = tuple[Frame, Frame]

# A k-d tree stays near linear only in few dimensions, so it proposes and whole outlines decide.
_DIMENSIONS, _PROPOSED, _COMPARED, _FARTHEST = 9, 8, 3, 0.5
_LIKENESS_LEVELS = (0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98, 0.99)
# Unrelated photos practically never reach this likeness.
_UNMISTAKABLE = 0.78
# From this share of look-alike neighbours on, the frames are footage.
_FOOTAGE = 0.1
_CHANCE_PAIRS = 1000
# Frames this far apart still make a run of those between them, which may be blurred or turned away.
_LONGEST_GAP = 4


def find_copies(frames: Sequence[Frame], among: Sequence[Frame], looks: Looks) -> Iterator[Pair]:
    """Pair frames with their copies in `among`, also if re-encoded, resized or brightened."""
    from scipy.spatial import KDTree

    ours, theirs = (grouped(side, lambda frame: frame.digest) for side in (frames, among))
    if not ours or not theirs:
        return
    originals = [same[0] for same in theirs.values()]
    wanted = np.array([outline(looks[digest]) for digest in ours])
    offered = wanted if frames is among else np.array([outline(looks[digest]) for digest in theirs])
    axes = np.linalg.eigh(offered.T @ offered)[1][:, -_DIMENSIONS:]
    ranks = range(1, 1 + min(_PROPOSED, len(originals)))
    _, proposed = KDTree(offered @ axes).query(wanted @ axes, ranks, eps=0.5)
    for (digest, same), vector, rows in zip(ours.items(), wanted, proposed, strict=True):
        distances = np.linalg.norm(offered[rows] - vector, axis=1)
        near = (
            originals[rows[n]] for n in distances.argsort()[:_COMPARED] if distances[n] < _FARTHEST
        )
        copies = [
            other for other in near if other.digest != digest and _is_copy(same[0], other, looks)
        ]
        for other in [*theirs.get(digest, [])[:1], *copies]:
            yield from ((frame, other) for frame in same)


def find_neighbours(frames: Sequence[Frame], looks: Looks) -> list[Pair]:
    """Frames that follow each other by name, and look more alike than this dataset's others do."""

    def alike(one: Frame, other: Frame) -> float:
        return likeness(looks[one.digest], looks[other.digest])

    ordered = sorted(frames, key=lambda frame: natural_order(posixpath.basename(frame.name)))
    folders = list(grouped(ordered, lambda frame: posixpath.dirname(frame.name)).values())
    # A video that was dealt into the splits' folders shows only with those folders merged.
    merged = grouped(ordered, lambda frame: tuple(own_folders(frame.name.split("/")[:-1])))
    pairs = dict.fromkeys(pair for row in (*folders, *merged.values()) for pair in pairwise(row))
    found = {pair: alike(*pair) for pair in pairs}
    shuffled = sorted({f.digest: f for f in frames}.values(), key=lambda frame: frame.digest)
    by_chance = [alike(*pair) for pair in pairwise(shuffled[:_CHANCE_PAIRS])]
    level = _telling_level([found[pair] for row in folders for pair in pairwise(row)], by_chance)
    linked = [pair for pair, value in found.items() if value >= level]
    if len(linked) >= _FOOTAGE * len(found):
        bridging = max(level, _UNMISTAKABLE)
        linked += [
            (row[gap - 1], row[gap])
            for row in folders
            for gap in range(1, len(row))
            if found[row[gap - 1], row[gap]] < level
            and any(alike(*pair) >= bridging for pair in _pairs_across(row, gap))
        ]
    return linked


def _telling_level(neighbours: Sequence[float], by_chance: Sequence[float]) -> float:
    """The lowest likeness that neighbours reach clearly more often than chance pairs.

    Photos of different things on one backdrop all look alike, neighbours or not, and so have none.
    """
    for level in _LIKENESS_LEVELS if neighbours and by_chance else ():
        share = sum(value >= level for value in neighbours) / len(neighbours)
        chance = (sum(value >= level for value in by_chance) + 1) / (len(by_chance) + 2)
        error = math.sqrt(chance * (1 - chance) * (1 / len(neighbours) + 1 / len(by_chance)))
        is_clear = chance <= 0.65 * share and share - chance > 2.5 * error
        if is_clear and (share >= _FOOTAGE or level >= _UNMISTAKABLE):
            return level
    return math.inf


def _pairs_across(row: Sequence[Frame], gap: int) -> Iterator[Pair]:
    for first in range(max(0, gap - _LONGEST_GAP), gap):
        yield from ((row[first], last) for last in row[gap : first + _LONGEST_GAP + 1])


def _is_copy(one: Frame, other: Frame, looks: Looks) -> bool:
    return is_copy(looks[one.digest], looks[other.digest]) and not (
        _has_own_speck(one, other) or _has_own_speck(other, one)
    )


def _has_own_speck(frame: Frame, other: Frame) -> bool:
    """Whether it has a box too small for a thumbnail to show, where the other frame has none."""

    def cells(of: Frame) -> list[tuple[float, ...]]:
        across, down = SIDE / of.width, SIDE / of.height
        return [(b.x * across, b.y * down, b.width * across, b.height * down) for b in of.boxes]

    specks = [box for box in cells(frame) if min(box[2:]) < 2]
    return any(all(math.dist(speck, box) > 0.5 for box in cells(other)) for speck in specks)
