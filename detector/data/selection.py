"""Reading only the part of a labelled set that is to be scored."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, cast

from blur import index
from blur.support.errors import InputError
from detector.data.classes import assign_ids, new_class_names, rename_classes
from detector.data.dataset import Frames, Split, count_boxes
from detector.data.inspection import inspect
from detector.data.loading import DataOptions, check_dataset, numbered, read_labels
from detector.data.problems import refuse_bad_images
from detector.data.readers.listing import Entry, Listing
from detector.data.seen import short_digest

Part = Literal["train", "val", "test", "all"]


class Selection(NamedTuple):
    root: Path
    frames: Frames
    words: str
    category_ids: dict[str, int]
    new_names: Mapping[str, str | None]
    """What `--merge` and `--drop` make of each class, also of the model's."""
    names: list[str]
    """Of all of the set's images."""


def select(
    path: Path,
    options: DataOptions,
    part: Part | None,
    held_out: Mapping[str, str] = {},
    classes: Sequence[str] = (),
) -> Selection:
    """`held_out` has the short digests in each of a model's own splits, and `classes` are its."""
    listing, root = read_labels(path, options)
    new_names = new_class_names(listing, options.merge, options.drop, classes)
    rename_classes(listing, new_names)
    names = sorted({entry.name for entry in listing.entries})
    ids = assign_ids((box.name for e in listing.entries for box in e.boxes), listing.category_ids)
    chosen = _as_the_sweep_split(listing, root, part, held_out) or _as_given(listing, part, options)
    if chosen:
        entries, words = chosen
        listing = replace(listing, entries=[entry._replace(split=None) for entry in entries])
        frames = numbered(inspect(listing, root, options.score_size, ())[0].get(None, []))
        if not options.skip_bad_images:
            refuse_bad_images(listing.problems, root)
    else:
        (checked := check_dataset(path, options)).refuse_bad_images()
        split = cast(Split, part or "test")
        frames, words = checked.dataset.splits.get(split, ()), f"the {split} split, which was drawn"
    if not count_boxes(frames):
        raise InputError(f"{path} has no box in {words}. Give another --split.")
    return Selection(root, frames, words, ids, new_names, names)


def _as_the_sweep_split(
    listing: Listing, root: Path, part: Part | None, held_out: Mapping[str, str]
) -> tuple[list[Entry], str] | None:
    """None unless the set holds most of the frames that the model's sweep held out."""
    split = part or ("test" if "test" in held_out else "val")
    if not held_out or split == "all" or (split != "train" and split not in held_out):
        return None
    sides = {name: set(digests.split()) for name, digests in held_out.items()}
    wanted = sides.get(split) or set[str]().union(*sides.values())
    files = [os.path.join(root, entry.name) for entry in listing.entries]
    is_wanted = [short_digest(digest) in wanted for digest in index.digests(files)]
    # With restored frames, each has two digests.
    if 4 * sum(is_wanted) <= len(wanted):
        return None
    pairs = zip(listing.entries, is_wanted, strict=True)
    entries = [entry for entry, is_in in pairs if is_in != (split == "train")]
    in_split = [
        entry for entry in entries if entry.split == split
    ]  # and not their copies elsewhere
    return in_split if len(in_split) >= len(wanted) else entries, f"the sweep's {split} split"


def _as_given(
    listing: Listing, part: Part | None, options: DataOptions
) -> tuple[list[Entry], str] | None:
    """None if the split has to be drawn."""
    labelled = {entry.split for entry in listing.entries if entry.boxes}
    if part == "all" or (len(listing.splits) <= 1 and part in (None, *listing.splits)):
        return None if options.resplit and part != "all" else (listing.entries, "the whole set")
    split = part or ("test" if "test" in labelled else "val")
    if options.resplit or split not in listing.splits:
        return None
    return [entry for entry in listing.entries if entry.split == split], f"the {split} split"
