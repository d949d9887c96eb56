"""Copying a dataset's images, each split into a folder of its own."""

import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from blur.images import UnreadableImage, read_unchanged
from blur.support.console import progress
from blur.support.errors import InputError
from detector.data.dataset import Dataset, Frame, Split
from detector.data.readers.names import fold, own_folders, parts_of


def label_path(folder: Path, frame: Frame, suffix: str) -> Path:
    path = folder / (posixpath.splitext(frame.name)[0] + suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def copy_images(dataset: Dataset, folder: Path) -> Iterator[tuple[Split, list[Frame]]]:
    """Yield each split with its frames, under their names in its new folder."""
    for split, frames in dataset.splits.items():
        names = _new_names(frames)
        with progress(f"Copying {split}", len(frames)) as show:
            for done, (frame, name) in enumerate(zip(frames, names, strict=True), 1):
                target = folder / split / name
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(_original(dataset.root / frame.name, frame.digest))
                show(done)
        yield split, [frame._replace(name=name) for frame, name in zip(frames, names, strict=True)]


def _new_names(frames: Sequence[Frame]) -> list[str]:
    """Without folders such as `images` and `train`, and with no two alike but for the suffix."""
    names, taken = [], set()
    for frame in frames:
        *folders, file = parts_of(frame.name)
        stem, suffix = posixpath.splitext("/".join([*own_folders(folders), file]))
        while fold(stem) in taken:
            stem += f"-{frame.id}"
        taken.add(fold(stem))
        names.append(stem + suffix)
    return names


def _original(path: Path, digest: str) -> bytes:
    try:
        return read_unchanged(path, digest)
    except UnreadableImage as error:
        remedy = "If the dataset has moved, give its folder with --images DIR."
        raise InputError(f"{path}: {error}. {remedy}") from error
