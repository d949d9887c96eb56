"""A dataset's labels on another tool's output for the same frames."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from blur.index import Unreadable, measure
from blur.support.console import progress
from blur.support.errors import InputError, listed
from blur.tree import walk
from detector.data.dataset import Dataset, Frame
from detector.data.readers.finder import ImageFinder


def read_restored(dataset: Dataset, folder: Path) -> Dataset:
    """Its frames have the ids, boxes and units of the originals."""
    if not folder.is_dir():
        raise InputError(f"--restored {folder} is not a folder. Give that of the restored frames.")
    folder, faults = folder.absolute(), list[str]()
    frames = {frame.name: frame for frames in dataset.splits.values() for frame in frames}
    names = _find(list(frames), folder, faults)
    with progress("Reading restored frames", len(names)) as show:
        outcomes = measure([os.path.join(folder, n) for n in names.values()], on_progress=show)
    restored: dict[str, Frame] = {}
    for (original, name), found in zip(names.items(), outcomes, strict=True):
        frame = frames[original]
        if isinstance(found, Unreadable):
            faults.append(f"{name}: {found.cause}")
        elif (found.width, found.height) != (frame.width, frame.height):
            faults.append(
                f"{name} is {found.width}×{found.height}, not {frame.width}×{frame.height}"
            )
        else:
            restored[original] = frame._replace(
                name=name, digest=found.digest, score=found.score, original=frame.digest
            )
    if faults:
        raise InputError(
            f"--restored {folder} must hold every frame, under its name and at its size."
            + listed(faults)
        )
    if all(restored[frame.name].digest == frame.digest for frame in dataset.splits["train"]):
        raise InputError(f"--restored {folder} holds the training frames unchanged.")
    splits = {s: tuple(restored[f.name] for f in frames) for s, frames in dataset.splits.items()}
    return replace(dataset, root=folder, splits=splits)


def _find(originals: Sequence[str], folder: Path, faults: list[str]) -> dict[str, str]:
    """A tool may have saved them as another kind of image, or all in one folder."""
    finder, owners = ImageFinder(folder, list(walk(folder))), dict[str, str]()
    for name in originals:
        found = finder.find(name) or finder.find(posixpath.splitext(name)[0])
        if len(found) != 1:
            faults.append(
                f"{name} may be {found[0]} or {found[1]}" if found else f"{name} is missing"
            )
        elif (other := owners.setdefault(found[0], name)) != name:
            faults.append(f"{other} and {name} have only one file between them, {found[0]}")
    return {name: file for file, name in owners.items()}
