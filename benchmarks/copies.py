"""Which edits of real photos are taken for copies, by our thumbnails and by the PDQ hash."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np

from benchmarks.measuring import food_shaken
from blur.thumbnails import DETAILED_SIDE, SIDE, thumbnail_of
from detector.data.copies import find_copies
from detector.data.dataset import Frame

Edit = Callable[[Any], Any]
# Of 256 bits, as its authors advise.
_PDQ_DISTANCE = 31


def _with_a_patch(pixels: Any) -> Any:
    """Another photo of the same table, with one more thing on it."""
    changed = pixels.copy()
    changed[180:240, 180:240] = pixels[:120:2, :120:2, ::-1]
    return changed


EDITS: dict[str, Edit] = {
    "saved at quality 35": lambda p: cv2.imdecode(cv2.imencode(".jpg", p, [1, 35])[1], 1),
    "shrunk to 150 px": lambda p: cv2.resize(p, (150, 150), interpolation=cv2.INTER_AREA),
    "mirrored": lambda p: cv2.flip(p, 1),
    "15% brighter": lambda p: cv2.convertScaleAbs(p, alpha=1.15),
    "60% brighter": lambda p: cv2.convertScaleAbs(p, alpha=1.6),
    "cropped by 2% on each side": lambda p: p[8:-8, 8:-8],
    "no copy: one more thing, on 2% of the frame": _with_a_patch,
}


def run(_folder: Path) -> None:
    if not (data := food_shaken()):
        return
    # The thumbnails' tolerances were set on training photos.
    photos = [cv2.imread(str(file)) for file in sorted(data.with_name("food").glob("val/*.jpg"))]
    for name, edit in EDITS.items():
        edited = list(map(edit, photos))
        theirs = f", PDQ {_by_pdq(photos, edited):.0%}" if find_spec("pdqhash") else ""
        print(f"{name}: ours {_by_thumbnails(photos, edited):.0%}{theirs}", flush=True)


def _by_thumbnails(photos: list[Any], edited: list[Any]) -> float:
    both = [*photos, *edited]
    frames = [Frame(n, str(n), 1, 1, str(n), 0, ()) for n in range(len(both))]
    small, large = (
        {str(n): thumbnail_of(pixels, side) for n, pixels in enumerate(both)}
        for side in (SIDE, DETAILED_SIDE)
    )
    pairs = {frozenset([a.id, b.id]) for a, b in find_copies(frames, small, lambda _: large)}
    assert all(max(pair) - min(pair) == len(photos) for pair in pairs), "two photos were confused"
    return len(pairs) / len(photos)


def _by_pdq(photos: list[Any], edited: list[Any]) -> float:
    pdq = import_module("pdqhash")

    def distance(one: Any, other: Any) -> int:
        turned, plain = pdq.compute_dihedral(one[..., ::-1])[0], pdq.compute(other[..., ::-1])[0]
        return int((np.array(turned) != plain).sum(axis=1).min())

    return fmean(distance(*pair) <= _PDQ_DISTANCE for pair in zip(photos, edited, strict=True))
