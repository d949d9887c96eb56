"""YOLO's class names, from a plain list."""

import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

from blur.tree import is_image
from detector.data.problems import DatasetError
from detector.data.readers.documents import load_text
from detector.data.readers.names import class_name, fold, parts_of

_USUAL = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_OTHERS = ("labels.txt", "label_list.txt", "class_names.txt", "names.txt", "class_list.txt")


def is_names_file(file: str) -> bool:
    name = fold(posixpath.basename(file))
    return name in _USUAL or name in _OTHERS or name.endswith(".names")


def read_names(
    root: Path, files: Sequence[str], pointed_to: str, used: Collection[int]
) -> dict[int, str] | None:
    """From the file that is `pointed_to`, or else from those that are named as such lists are."""
    wanted = [fold(name) for name in parts_of(pointed_to)[-1:]]
    found = (
        [file for file in files if fold(posixpath.basename(file)) in wanted]
        or [file for file in files if fold(posixpath.basename(file)) in _USUAL]
        or list(filter(is_names_file, files))
    )
    lists = {tuple(_read(root / file, used).items()): file for file in found}
    lists = {n: file for n, file in lists.items() if n and not any(map(is_image, n[0][1].split()))}
    if len(lists) > 1:
        first, second, *_ = lists.values()
        raise DatasetError(root, f"{first} and {second} list different classes. Make them agree.")
    return dict(next(iter(lists))) if lists else None


def _read(path: Path, used: Collection[int]) -> dict[int, str]:
    """Some tools count a blank line as a class, and some do not."""
    lines = list(map(class_name, load_text(path).splitlines()))
    counting = {index: name for index, name in enumerate(lines) if name}
    skipping = dict(enumerate(counting.values()))
    if not all(index in counting for index in used):
        return skipping
    if any(counting[n] != skipping[n] for n in used if n in skipping) and max(used) in skipping:
        raise DatasetError(
            path, "a blank line may or may not count as a class. Give it a name, or remove it."
        )
    return counting
