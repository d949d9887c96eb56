"""Which frames are copies of each other: re-encoded, resized, brightened or mirrored."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from blur import thumbnails
from blur.support.values import grouped
from detector.data.dataset import Frame

Thumbnails = Mapping[str, bytes]
"""By digest."""
Pair = tuple[Frame, Frame]

# A k-d tree stays near linear only in few dimensions, so it proposes and whole descriptors decide.
_DIMENSIONS, _PROPOSED, _COMPARED, _FARTHEST = 9, 8, 4, 0.5
# A view that so many other files share is a fixed camera's. Its frames differ by noise alone.
_FIXED_CAMERA = 4


def find_copies(
    frames: Sequence[Frame], small: Thumbnails, detailed: Callable[[list[Frame]], Thumbnails]
) -> list[Pair]:
    """`small` thumbnails propose, and `detailed` ones, which cost a decoding, confirm."""
    by_digest = grouped(frames, lambda frame: frame.digest)
    same_bytes = [
        same
        for digest, same in by_digest.items()
        if any(frame.boxes for frame in same) or not thumbnails.is_blank(small[digest])
    ]
    files = [same[0] for same in same_bytes if not thumbnails.is_blank(small[same[0].digest])]
    proposed = list(_proposals(files, small))
    large = detailed(list({frame: None for one, other, _ in proposed for frame in (one, other)}))
    confirmed = (
        (one, other)
        for one, other, is_mirrored in proposed
        if _is_copy(one, other, large, is_mirrored)
    )
    return [*(pair for same in same_bytes for pair in pairwise(same)), *confirmed]


def _proposals(files: Sequence[Frame], small: Thumbnails) -> Iterator[tuple[Frame, Frame, bool]]:
    seen = set()
    for is_mirrored, frame, near in _nearest(files, small):
        others = (o for o in near[:_COMPARED] if frame.video is None or o.video != frame.video)
        others = (o for o in others if (is_mirrored, o.digest, frame.digest) not in seen)
        if not (candidates := list(others)):
            continue
        query = _thumbnail(frame, small, is_mirrored)
        if len(near) >= _FIXED_CAMERA and _is_fixed_view(query, [small[o.digest] for o in near]):
            continue
        for other in candidates:
            seen.add((is_mirrored, frame.digest, other.digest))
            if _is_copy(frame, other, small, is_mirrored):
                yield frame, other, is_mirrored


def _nearest(
    files: Sequence[Frame], small: Thumbnails
) -> Iterator[tuple[bool, Frame, list[Frame]]]:
    """For each file, and then for its mirror image: the others that come near it, nearest first."""
    from scipy.spatial import KDTree

    if len(files) < 2:
        return
    grids = np.array([thumbnails.descriptor(small[frame.digest]) for frame in files])
    offered = grids.reshape(len(files), -1)
    axes = np.linalg.eigh(offered.T @ offered)[1][:, -_DIMENSIONS:]
    # Equal points would all share one leaf, which makes the search quadratic.
    jitter = np.random.default_rng(0).normal(0, 1e-5, (len(files), _DIMENSIONS))
    tree, ranks = KDTree(offered @ axes + jitter), range(1, 1 + min(_PROPOSED, len(files)))
    for is_mirrored in (False, True):
        wanted = grids[:, :, ::-1].reshape(offered.shape) if is_mirrored else offered
        points = wanted @ axes + jitter
        _, proposed = tree.query(points, ranks, eps=0.5, distance_upper_bound=_FARTHEST)
        for row, rows in enumerate(proposed):
            rows = rows[(rows != row) & (rows < len(files))]
            distances = np.linalg.norm(offered[rows] - wanted[row], axis=1)
            near = [files[rows[n]] for n in distances.argsort() if distances[n] < _FARTHEST]
            yield is_mirrored, files[row], near


def _is_fixed_view(query: bytes, near: Sequence[bytes]) -> bool:
    alike = 0
    for tried, other in enumerate(near, 1):
        alike += thumbnails.is_same_view(query, other)
        if alike == _FIXED_CAMERA or alike + len(near) - tried < _FIXED_CAMERA:
            break
    return alike == _FIXED_CAMERA


def _thumbnail(frame: Frame, by_digest: Thumbnails, is_mirrored: bool) -> bytes:
    return thumbnails.mirrored(by_digest[frame.digest]) if is_mirrored else by_digest[frame.digest]


def _is_copy(one: Frame, other: Frame, by_digest: Thumbnails, is_mirrored: bool) -> bool:
    if not thumbnails.is_copy(_thumbnail(one, by_digest, is_mirrored), by_digest[other.digest]):
        return False
    one = one.mirrored() if is_mirrored else one
    return not (_has_own_small_box(one, other) or _has_own_small_box(other, one))


def _has_own_small_box(frame: Frame, other: Frame) -> bool:
    """Whether it has a box too small for a thumbnail to show, where the other frame has none."""

    def cells(of: Frame) -> list[tuple[float, ...]]:
        across, down = thumbnails.SIDE / of.width, thumbnails.SIDE / of.height
        return [(b.x * across, b.y * down, b.width * across, b.height * down) for b in of.boxes]

    small = [box for box in cells(frame) if min(box[2:]) < 2]
    return any(all(math.dist(query, box) > 0.5 for box in cells(other)) for query in small)
