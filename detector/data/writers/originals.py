"""The user's own labels for a dataset's frames, read again with all that a box leaves out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from detector.data.classes import new_class_names
from detector.data.dataset import Dataset, Frame, Split
from detector.data.readers import dataset_folder, read_listing
from detector.data.readers.listing import Entry, Listing


class Originals(NamedTuple):
    listing: Listing
    entries: Mapping[tuple[Split, int], Entry]
    """By a frame's split and id, which its restored twin shares. An unlabelled frame has none."""
    new_names: Mapping[str, str | None]
    """Of each declared class, after `--merge` and `--drop`."""

    @property
    def renames(self) -> bool:
        return any(old != new for old, new in self.new_names.items())

    @property
    def classes(self) -> list[str]:
        """Also those with no box, in the order in which they were declared."""
        return list(dict.fromkeys(filter(None, self.new_names.values())))

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(map(self.file_of, self.entries.values())))

    def entry_of(self, split: Split, frame: Frame) -> Entry | None:
        return self.entries.get((split, frame.id))

    def file_of(self, entry: Entry) -> Path:
        return self.listing.root / entry.source


def read_originals(
    dataset: Dataset, path: Path, merge: Sequence[str], drop: Sequence[str]
) -> Originals | None:
    """None if the labels at `path` are no longer those of these frames."""
    images = None if dataset.root == dataset_folder(path) else dataset.root
    listing, _ = read_listing(path, images, "skip")
    by_name, entries = {entry.name: entry for entry in reversed(listing.entries)}, {}
    for split, frames in dataset.splits.items():
        for frame in frames:
            if frame.name in by_name:
                entries[split, frame.id] = by_name[frame.name]
            elif frame.boxes:
                return None
    return Originals(listing, entries, new_class_names(listing, merge, drop))
