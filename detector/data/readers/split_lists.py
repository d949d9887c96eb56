"""Evidence of splits that a format's own files leave out: lists of names, and folders."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from blur.tree import IMAGE_SUFFIXES
from detector.data.dataset import Split
from detector.data.problems import Kind, cause_of
from detector.data.readers.documents import load_lines
from detector.data.readers.finder import ImageFinder
from detector.data.readers.listing import Entry, Listing
from detector.data.readers.names import fold, split_in_name

_SUFFIXES = "|".join(map(re.escape, (*IMAGE_SUFFIXES, ".xml")))
# Paddle adds the label file to each line, and VOC's lists for one class add 1, 0 or -1.
_NAME_AND_MORE = re.compile(rf"(.+?(?:{_SUFFIXES}))[\s,;].*|(.+?)\s+(?:-1|0|1)", re.IGNORECASE)
_OTHER_TASKS = re.compile("imagesets/(segmentation|layout|action)/")


def spellings(line: str) -> Iterator[str]:
    """What a list's line may name."""
    if match := _NAME_AND_MORE.fullmatch(line):
        if match[2]:  # `photo 1` may be a whole name
            yield line
        line = match[1] or match[2]
    yield re.sub(r"(?i)\.xml$", "", line)


def find_listed(line: str, file: str, finder: ImageFinder) -> list[str]:
    within = [re.split("(?i)imagesets", posixpath.dirname(file))[0]]
    return next(filter(None, (finder.find(name, within=within) for name in spellings(line))), [])


def add_splits(listing: Listing, root: Path, files: Sequence[str], finder: ImageFinder) -> None:
    """Where the annotations name no validation split, look for one before any is drawn."""
    if len(named := listing.splits) <= 1 or "val" not in named:
        listed = _read_lists(listing, root, files, finder)
        _reassign(listing, lambda entry: listed.get(entry.name, ()))
    if len(listing.splits) <= 1:
        _reassign(listing, lambda entry: {finder.splits.of_path(entry.name)} - {None})


def _reassign(listing: Listing, splits_of: Callable[[Entry], Collection[Split | None]]) -> None:
    """If that gives a new split and leaves frames to train on. Held-out frames stay held out."""
    has_one = len({entry.split for entry in listing.entries}) == 1
    entries = [
        entry._replace(split=split, boxes=list(entry.boxes))
        for entry in listing.entries
        for split in (
            ((has_one or entry.split in ("train", None)) and splits_of(entry))
            or [None if has_one else entry.split]
        )
    ]
    splits = {entry.split for entry in entries}
    if splits - {None, "train", *listing.splits} and splits & {"train", None}:
        listing.entries[:] = entries
        if has_one:
            listing.named_splits.clear()


def _read_lists(
    listing: Listing, root: Path, files: Sequence[str], finder: ImageFinder
) -> dict[str, list[Split]]:
    listed: dict[str, dict[Split, None]] = defaultdict(dict)
    for file in files:
        is_text = file.lower().endswith((".txt", ".list", ".lst"))
        if not (is_text and (split := split_in_name(file))) or _OTHER_TASKS.search(fold(file)):
            continue
        if finder.find_for(file):  # the labels of `train_001.jpg`
            continue
        try:
            lines = load_lines(root / file)
        except ValueError as error:
            listing.report(Kind.unused_file, file, cause_of(error))
            continue
        lost = []
        for line in lines:
            if len(found := find_listed(line, file, finder)) == 1:
                listed[found[0]][split] = None
            else:
                lost.append(line)
        if lost:
            message = f"{len(lost):,} of its lines name no one image, such as `{lost[0]:.60}`"
            listing.report(Kind.unused_file, file, message)
    return {image: list(splits) for image, splits in listed.items()}
