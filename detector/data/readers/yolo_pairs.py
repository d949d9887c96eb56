"""Which text files are which images' YOLO labels, and which images are frames at all."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from detector.data.problems import Kind, Problem
from detector.data.readers.finder import ImageFinder
from detector.data.readers.names import (
    fold,
    is_derived,
    is_role,
    parts_of,
    split_in_name,
    split_of_folder,
    stem_of,
)
from detector.data.readers.yolo_names import is_names_file

# Where Ultralytics saves its predictions, beside pictures that have them drawn on.
_PREDICTED = re.compile("(^|/)runs/(detect|segment|pose|obb|track|val)/")


class Pairs(NamedTuple):
    labels: dict[str, list[str]]
    """Each image's label files."""
    problems: list[Problem]
    """Of the labels that have no one image, or are not this dataset's."""


def pair(files: Sequence[str], finder: ImageFinder) -> Pairs:
    texts = (file for file in files if file.lower().endswith(".txt") and not is_names_file(file))
    found = {file: finder.find_for(file) for file in texts}
    image_of = {file: images[0] for file, images in found.items() if len(images) == 1}
    foreign = _foreign_folders(image_of, found, finder)
    pairs, disputed = Pairs(defaultdict(list), []), {}
    label_folders = set(map(posixpath.dirname, image_of))
    for file, images in found.items():
        if (folder := posixpath.dirname(file)) in foreign:
            continue
        if len(images) == 1:
            pairs.labels[images[0]].append(file)
        elif images:
            disputed[fold(stem_of(images[0]))] = images, file
        elif "labels" in parts_of(fold(folder)) and not _is_a_list_or_readme(file):
            pairs.problems.append(finder.problem(file, images, "this label file"))
        elif folder in label_folders and not _is_a_list_or_readme(file):
            pairs.problems.append(Problem(Kind.unused_file, file, "no image has its name"))
    for image in finder.images:
        if image not in pairs.labels and (dispute := disputed.get(fold(stem_of(image)))):
            pairs.problems.append(finder.problem(image, *dispute))
    for folder in sorted(foreign & label_folders):
        message = "its text files name frames whose own labels lie elsewhere"
        pairs.problems.append(Problem(Kind.unused_file, f"{folder}/", message))
    return pairs


def frames_among(images: Sequence[str], labelled: Collection[str]) -> list[str]:
    """One with no label file is an empty frame only in such a folder as the labelled ones have."""
    homes = set[str]()
    for folders in map(_unsplit, set(map(posixpath.dirname, labelled))):
        homes.update(folders[-1:] or [""], filter(is_role, folders))
    return [i for i in images if not homes.isdisjoint(_unsplit(posixpath.dirname(i)) or [""])]


def _unsplit(folder: str) -> list[str]:
    return [fold(part) for part in parts_of(folder) if not split_of_folder(part)]


def _foreign_folders(
    image_of: dict[str, str], texts: Collection[str], finder: ImageFinder
) -> set[str]:
    """Those of a model's predictions, or of old labels, where the frames have nearer ones."""
    homes, far = defaultdict(set), set()
    for file, image in image_of.items():
        folder, image_folder = posixpath.dirname(file), posixpath.dirname(image)
        if finder.are_in_one_place(file, image):
            homes[image_folder].add(f"{folder}/")
        else:
            far.add((folder, image_folder))
    foreign = {
        f
        for f, image_folder in far
        if homes[image_folder] and not f"{f}/".startswith(tuple(homes[image_folder]))
    }
    if not all(map(is_derived, image_of)):
        # A word such as `masks` may name the subject. It does if the frames' folder has it too.
        named_alike = (file for file, image in image_of.items() if is_derived(image))
        sound = {posixpath.dirname(file) for file in named_alike if not _PREDICTED.search(file)}
        foreign |= set(map(posixpath.dirname, filter(is_derived, texts))) - sound
    return foreign


def _is_a_list_or_readme(file: str) -> bool:
    name = fold(stem_of(file))
    is_list = split_in_name(file) and not any(map(str.isdigit, name))
    return name.startswith(("readme", "trainval")) or bool(is_list)
