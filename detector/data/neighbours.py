"""Which frames look like neighbours in a video."""

import math
import posixpath
from collections.abc import Iterator, Sequence
from itertools import pairwise

from blur.support.values import grouped
from blur.thumbnails import similarity
from detector.data.copies import Pair, Thumbnails
from detector.data.dataset import Frame
from detector.data.readers.names import natural_order, own_folders

_SIMILARITY_LEVELS = (0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98, 0.99)
# Unrelated photos practically never reach this similarity.
_CERTAIN_SIMILARITY = 0.78
# From this share of look-alike neighbours on, the frames are footage.
_FOOTAGE = 0.1
_CHANCE_PAIRS = 1000
# Frames this far apart still make a run of those between them, which may be blurred or turned away.
_LONGEST_GAP = 4


def find_neighbours(frames: Sequence[Frame], thumbnails: Thumbnails) -> list[Pair]:
    """Frames that follow each other by name, and look more alike than this dataset's others do."""

    def alike(one: Frame, other: Frame) -> float:
        return similarity(thumbnails[one.digest], thumbnails[other.digest])

    ordered = sorted(frames, key=lambda frame: natural_order(posixpath.basename(frame.name)))
    folders = list(grouped(ordered, lambda frame: posixpath.dirname(frame.name)).values())
    # A video that was dealt into the splits' folders shows only with those folders merged.
    merged = grouped(ordered, lambda frame: tuple(own_folders(frame.name.split("/")[:-1])))
    pairs = dict.fromkeys(pair for row in (*folders, *merged.values()) for pair in pairwise(row))
    found = {pair: alike(*pair) for pair in pairs}
    shuffled = sorted({f.digest: f for f in frames}.values(), key=lambda frame: frame.digest)
    by_chance = [alike(*pair) for pair in pairwise(shuffled[:_CHANCE_PAIRS])]
    level = _similarity_threshold(
        [found[pair] for row in folders for pair in pairwise(row)], by_chance
    )
    linked = [pair for pair, value in found.items() if value >= level]
    if len(linked) >= _FOOTAGE * len(found):
        bridging = max(level, _CERTAIN_SIMILARITY)
        linked += [
            (row[gap - 1], row[gap])
            for row in folders
            for gap in range(1, len(row))
            if found[row[gap - 1], row[gap]] < level
            and any(alike(*pair) >= bridging for pair in _pairs_across(row, gap))
        ]
    return linked


def _similarity_threshold(neighbours: Sequence[float], by_chance: Sequence[float]) -> float:
    """The lowest likeness that neighbours reach clearly more often than chance pairs.

    Photos of different things on one backdrop all look alike, neighbours or not, and so have none.
    """
    for level in _SIMILARITY_LEVELS if neighbours and by_chance else ():
        share = sum(value >= level for value in neighbours) / len(neighbours)
        chance = (sum(value >= level for value in by_chance) + 1) / (len(by_chance) + 2)
        error = math.sqrt(chance * (1 - chance) * (1 / len(neighbours) + 1 / len(by_chance)))
        is_clear = chance <= 0.65 * share and share - chance > 2.5 * error
        if is_clear and (share >= _FOOTAGE or level >= _CERTAIN_SIMILARITY):
            return level
    return math.inf


def _pairs_across(row: Sequence[Frame], gap: int) -> Iterator[Pair]:
    for first in range(max(0, gap - _LONGEST_GAP), gap):
        yield from ((row[first], last) for last in row[gap : first + _LONGEST_GAP + 1])
