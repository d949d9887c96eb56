"""Pascal VOC: one XML file for each image, with or without ImageSets."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from blur.tree import is_image
from detector.data.dataset import Box, Split
from detector.data.problems import Kind
from detector.data.readers.documents import load_lines, load_xml, number
from detector.data.readers.finder import ImageFinder
from detector.data.readers.listing import Entry, Listing, around_turned
from detector.data.readers.names import (
    class_name,
    fold,
    is_role,
    parts_of,
    split_of_word,
    stem_of,
)
from detector.data.readers.split_lists import spellings

_IMAGE_SET = re.compile(r"(.*/)?imagesets/(?:main/)?([a-z]+)\.txt")


def read_voc(root: Path, files: Sequence[str], finder: ImageFinder) -> Listing | None:
    """Read the VOC files among `files`, or return None if there are none."""
    listing = Listing(format="Pascal VOC")
    image_sets = _read_image_sets(root, files)
    for file in files:
        if not file.lower().endswith(".xml"):
            continue
        splits = _splits_of(file, image_sets, finder)
        try:
            annotation = load_xml(root / file)
            if annotation.tag != "annotation":
                continue
            boxes = [_box(element) for element in annotation.findall("object")]
            size = _declared_size(annotation)
        except ValueError as error:
            listing.report_bad_label(file, error)
            listing.named_splits.update(splits)
            continue
        listing.named_splits.update(splits)
        found = _find_image(annotation, file, finder)
        if not splits:
            listing.report(Kind.unlisted_image, (found or [file])[0], "no ImageSets file lists it")
        elif len(found) != 1:
            name = _text(annotation, "filename") or file
            listing.problems.append(finder.problem(name, found, file))
        else:
            for split in splits:
                split = split or finder.splits.of_path(found[0])
                listing.entries.append(Entry(found[0], file, list(boxes), split, size=size))
    return listing if listing.entries or listing.problems else None


def _read_image_sets(root: Path, files: Sequence[str]) -> dict[str, dict[Split, set[str]]]:
    """For each folder that has ImageSets, the names in each split."""
    lists: dict[str, dict[str, set[str]]] = {}
    stems = {fold(stem_of(file)) for file in files}
    for file in files:
        match = _IMAGE_SET.fullmatch(fold(file))
        if match and (split_of_word(match[2]) or match[2] == "trainval"):
            names = {
                _set_name(name)
                for line in load_lines(root / file)
                for name in _names_on(line, stems)
            }
            lists.setdefault(match[1] or "", {})[match[2]] = names
    image_sets: dict[str, dict[Split, set[str]]] = {}
    for folder, by_word in lists.items():
        sets = {s: names for word, names in by_word.items() if (s := split_of_word(word))}
        if not sets.get("train"):
            sets["train"] = by_word.get("trainval", set()) - sets.get("val", set())
        image_sets[folder] = sets
    return image_sets


def _names_on(line: str, stems: set[str]) -> list[str]:
    return [line] if fold(line) in stems else list(spellings(line))


def _set_name(path: str) -> str:
    while is_image(path) or path.lower().endswith(".xml"):
        path = path.rpartition(".")[0]
    *folders, stem = parts_of(path) or [""]
    return fold("/".join([*(folder for folder in folders if not is_role(folder)), stem]))


def _splits_of(
    file: str, image_sets: dict[str, dict[Split, set[str]]], finder: ImageFinder
) -> Sequence[Split | None]:
    for folder, sets in image_sets.items():
        if fold(file).startswith(folder):
            name = _set_name(fold(file).removeprefix(folder))
            for spelling in (name, posixpath.basename(name)):
                if splits := [split for split, names in sets.items() if spelling in names]:
                    return splits
            return []
    return [finder.splits.of_path(file)]


def _find_image(annotation: Element, file: str, finder: ImageFinder) -> list[str]:
    """The XML file's own name comes first: renaming files leaves `<filename>` behind."""
    several, filename = finder.find_for(file), _text(annotation, "filename")
    if len(several) == 1 or not filename:
        return several
    names = [f"{_text(annotation, 'folder')}/{filename}", _text(annotation, "path"), filename]
    if several and is_image(filename):  # they may differ in their suffix alone
        names.insert(0, posixpath.splitext(file)[0] + posixpath.splitext(filename)[1])
    for name in names:
        found = finder.find(name, split=finder.splits.of_path(file))
        if len(found) == 1 and (not several or found[0] in several):
            return found
        several = several or found
    return several


def _declared_size(annotation: Element) -> tuple[float, float] | None:
    width, height = (number(_text(annotation, f"size/{side}") or 0) for side in ("width", "height"))
    return (width, height) if width and height else None


def _box(element: Element) -> Box:
    name = class_name(_text(element, "name"))
    corners = [_text(element, f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")]
    if not name or not all(corners):
        raise ValueError("an <object> lacks its <name> or a corner of its <bndbox>")
    x1, y1, x2, y2 = map(number, corners)
    difficult = _text(element, "difficult").lower() in ("1", "true")
    rotation = number(_text(element, "attributes/attribute[name='rotation']/value") or 0)
    return around_turned(Box(name, x1, y1, x2 - x1, y2 - y1, crowd=difficult), rotation)


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
