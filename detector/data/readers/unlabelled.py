"""What becomes of the images that have no labels."""

import posixpath
from collections import Counter, defaultdict
from typing import Literal

from detector.data.dataset import Split
from detector.data.problems import DatasetError, Kind
from detector.data.readers.finder import ImageFinder
from detector.data.readers.listing import Entry, Listing
from detector.data.readers.names import is_derived

Unlabelled = Literal["skip", "empty"]


def settle_unlabelled(listing: Listing, finder: ImageFinder, choice: Unlabelled | None) -> None:
    """With no `choice`, as the format has it: YOLO's reader lists them as empty, and no other."""
    if choice == "skip":
        listing.entries[:] = [entry for entry in listing.entries if entry.source]
    elif choice is None:
        _refuse_if_mostly_unlabelled(listing, finder)
    known = {entry.name for entry in listing.entries} | {p.file for p in listing.problems}
    others = [image for image in finder.images if image not in known]
    if choice == "empty":
        listing.entries += _as_empty_frames(others, listing, finder)
    taken = {entry.name for entry in listing.entries if not entry.source}
    for image in sorted(taken):
        listing.report(Kind.no_label_file, image, "it has no labels")
    for image in others:
        if image not in taken:
            listing.report(Kind.unlabelled_image, image, "no annotation names it")


def _as_empty_frames(images: list[str], listing: Listing, finder: ImageFinder) -> list[Entry]:
    """But not masks, second copies, the frames of a bad label file, or a whole unlabelled split."""
    splits: dict[str, set[Split | None]] = defaultdict(set)
    for entry in listing.entries:
        splits[posixpath.dirname(entry.name)].add(entry.split)
    labelled = {entry.split for entry in listing.entries}
    bad = (p.file for p in listing.problems if p.kind in (Kind.bad_label, Kind.ambiguous_image))
    spoilt = {image for file in bad for image in finder.find_for(file)}
    entries = []
    for image in images:
        folder_splits = splits.get(posixpath.dirname(image))
        split = (
            next(iter(folder_splits))
            if folder_splits and len(folder_splits) == 1
            else finder.splits.of_path(image)
        )
        is_frame = (folder_splits or not is_derived(image)) and not finder.is_second_copy(image)
        if is_frame and image not in spoilt and split in (None, *labelled):
            entries.append(Entry(image, "", [], split))
    return entries


def _refuse_if_mostly_unlabelled(listing: Listing, finder: ImageFinder) -> None:
    totals = Counter(entry.split for entry in listing.entries)
    bad = (problem.file for problem in listing.problems if problem.kind == Kind.bad_label)
    totals.update(map(finder.splits.of_path, bad))
    missing = Counter(entry.split for entry in listing.entries if not entry.source)
    counts = [("", missing.total(), totals.total())]
    # In a handful of images, chance alone can make most of them empty.
    counts += [
        (f"{split} ", count, totals[split])
        for split, count in missing.items()
        if split and (totals[split] >= 10 or count == totals[split] > 1)
    ]
    for split, count, total in counts:
        if 2 * count > total:
            raise DatasetError(
                finder.root,
                f"{count:,} of {total:,} {split}images have no label file, so the labels seem to "
                "be missing. Put images/a.jpg's in labels/a.txt, or give --unlabelled.",
            )
