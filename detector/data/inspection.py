"""Holding the annotations' claims against the images themselves."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from blur.index import Measurement, measure
from blur.measures import Measure
from blur.support.console import progress
from blur.support.errors import InputError
from detector.data.dataset import Box, Frame, Split
from detector.data.problems import Kind
from detector.data.readers.listing import Entry, Listing

NO_ID = -1
# JSON's readers elsewhere hold numbers as doubles.
_LARGEST_ID = 2**53
# Less overhang than this is rounding, and not worth the user's attention.
_ROUNDING_PIXELS = 0.02


def usable_id(value: object) -> int:
    return value if type(value) is int and 0 <= value < _LARGEST_ID else NO_ID


def inspect(
    listing: Listing, root: Path, score_size: int | None, measures: Sequence[Measure]
) -> tuple[dict[Split | None, list[Frame]], dict[str, Measurement]]:
    """Return each split's sound frames, and their measurements by digest. Report the others."""
    from blur.thumbnails import SIDE, signature_of  # with OpenCV, which --help need not load

    entries = _without_repeats(listing)
    with progress("Scoring", len(entries)) as show:
        paths = [os.path.join(root, entry.name) for entry in entries]
        outcomes = measure(
            paths, measures, score_size=score_size, thumbnail_side=SIDE, on_progress=show
        )
    measured = []
    for entry, outcome in zip(entries, outcomes, strict=True):
        if isinstance(outcome, Measurement):
            measured.append((entry, outcome))
        else:
            listing.report(Kind.unreadable_image, entry.name, outcome.cause)

    tool_ignores_exif = _tool_ignores_exif(measured)
    splits: dict[Split | None, list[Frame]] = {}
    for entry, image in measured:
        boxes = _upright_boxes(listing, entry, image, tool_ignores_exif)
        if boxes and _are_shares(boxes):
            message = f"{entry.source} has its boxes in shares of the image. Give them in pixels"
            listing.report(Kind.bad_label, entry.name, message)
        elif boxes is not None:
            inside = (_clip(listing, entry.name, box, image) for box in boxes)
            counts = Counter(filter(None, inside))
            for box in (box for box, count in counts.items() if count > 1):
                listing.report(Kind.repeated_box, entry.name, _describe(box))
            kept = tuple(sorted(counts))
            size = image.width, image.height
            frame = Frame(usable_id(entry.id), entry.name, *size, image.digest, image.score, kept)
            frame = frame._replace(signature=signature_of(image.thumbnail))
            splits.setdefault(entry.split, []).append(frame)
    return splits, {image.digest: image for _, image in measured}


def measure_again(
    root: Path, frames: Sequence[Frame], label: str, **request: Any
) -> list[Measurement]:
    """The very files that were inspected. The `request` is as for `measure`."""
    with progress(label, len(frames)) as show:
        outcomes = measure(
            [os.path.join(root, f.name) for f in frames], **request, on_progress=show
        )
    for frame, found in zip(frames, outcomes, strict=True):
        if not isinstance(found, Measurement) or found.digest != frame.digest:
            raise InputError(f"{root / frame.name} changed as it was read. Run the command again.")
    return cast(list[Measurement], outcomes)


def _without_repeats(listing: Listing) -> list[Entry]:
    """An image listed twice in one split counts once, if the two agree."""
    first: dict[tuple[str, Split | None], Entry] = {}
    disputed = set()
    for entry in listing.entries:
        key = entry.name, entry.split
        earlier = first.setdefault(key, entry)
        if earlier is not entry and set(earlier.boxes) != set(entry.boxes):
            disputed.add(key)
            sources = " and ".join(dict.fromkeys([earlier.source, entry.source]))
            listing.report(Kind.ambiguous_image, entry.name, f"labelled twice, by {sources}")
    return [entry for key, entry in first.items() if key not in disputed]


def _tool_ignores_exif(measured: Sequence[tuple[Entry, Measurement]]) -> bool:
    """A half turn leaves no trace in the declared size, so the quarter turns speak for it."""
    declared_upright = Counter(
        entry.size == (image.width, image.height)
        for entry, image in measured
        if entry.size and image.orientation >= 5 and image.width != image.height
    )
    return declared_upright[False] > 0 and declared_upright[True] == 0


def _upright_boxes(
    listing: Listing, entry: Entry, image: Measurement, tool_ignores_exif: bool
) -> list[Box] | None:
    upright = image.width, image.height
    if listing.boxes_are_shares:
        return [_in_pixels(box, *upright) for box in entry.boxes]
    stored = upright[::-1] if image.orientation >= 5 else upright
    if image.orientation > 1 and entry.size == stored and (stored != upright or tool_ignores_exif):
        listing.report(Kind.turned_boxes, entry.name, f"EXIF orientation {image.orientation}")
        return [_turn(box, image) for box in entry.boxes]
    if entry.size in (None, upright):
        return entry.boxes
    assert entry.size
    declared, actual = (f"{width:g}×{height:g}" for width, height in (entry.size, upright))
    listing.report(Kind.size_mismatch, entry.name, f"{entry.source} says {declared}, not {actual}")
    return None


def _are_shares(boxes: list[Box]) -> bool:
    """Whether they all lie in about the first pixel, and are not just flat."""
    values = [value for box in boxes for value in (box.x, box.y, box.width, box.height)]
    return max(values) < 1.5 and any(0 < box.width < 1 or 0 < box.height < 1 for box in boxes)


def _in_pixels(box: Box, width: int, height: int) -> Box:
    """Rounded, so that a whole pixel which was saved as a share comes back whole."""
    scaled = box.x * width, box.y * height, box.width * width, box.height * height
    x, y, box_width, box_height = (round(value, 2) + 0.0 for value in scaled)
    return Box(box.name, x, y, box_width, box_height)


def _turn(box: Box, image: Measurement) -> Box:
    """From the stored pixels to the upright ones."""
    x, y, width, height = box.x, box.y, box.width, box.height
    if image.orientation >= 5:
        x, y, width, height = y, x, height, width
    if image.orientation in (2, 3, 6, 7):
        x = image.width - x - width
    if image.orientation in (3, 4, 7, 8):
        y = image.height - y - height
    return box._replace(x=x, y=y, width=width, height=height)


def _clip(listing: Listing, file: str, box: Box, image: Measurement) -> Box | None:
    right, bottom = box.x + box.width, box.y + box.height
    x, y = max(box.x, 0.0), max(box.y, 0.0)
    width, height = min(right, image.width) - x, min(bottom, image.height) - y
    overhang = max(-box.x, -box.y, right - image.width, bottom - image.height)
    if min(width, height) < _ROUNDING_PIXELS:
        listing.report(Kind.flat_box, file, _describe(box))
        return None
    if overhang > _ROUNDING_PIXELS:
        listing.report(Kind.clipped_box, file, _describe(box))
    return box._replace(x=x, y=y, width=width, height=height) if overhang > 1e-9 else box


def _describe(box: Box) -> str:
    return f"{box.name}, {box.width:g}×{box.height:g} at ({box.x:g}, {box.y:g})"
