"""YOLO: a text file of boxes or polygons for each image, with or without a YAML file."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from detector.data.dataset import Box, Split
from detector.data.problems import DatasetError, Kind, Problem
from detector.data.readers.documents import load_lines, number
from detector.data.readers.finder import ImageFinder
from detector.data.readers.listing import Entry, Listing
from detector.data.readers.names import fold, parts_of, split_of_path
from detector.data.readers.yolo_config import NAMES_FILES, YoloConfig, read_names_file, select

# Boxes may overhang the frame, but a share this large is a count of pixels.
_LARGEST_SHARE = 2.0


def read_yolo(
    root: Path, files: Sequence[str], finder: ImageFinder, config: YoloConfig | None
) -> Listing | None:
    """Read the YOLO labels among `files`. With no YAML file and no labels, return None."""
    labels, strays = _pair(files, finder)
    if config is None and not labels and not strays:
        return None
    names = config.names if config else read_names_file(root, files)
    listing = Listing(
        format="YOLO", boxes_are_shares=True, synthetic=bool(config and config.synthetic)
    )
    listing.category_ids = {name: index for index, name in reversed((names or {}).items())}
    selected = select(root, files, finder, config, listing) if config else []
    if not (selected and config and config.has_lists):
        listing.problems += strays
        listing.named_splits.update(split_of_path(problem.file) for problem in strays)
    selected = selected or _by_folder(finder.images, labels)
    for image in sorted(labels.keys() - {image for image, _ in selected}):
        listing.report(Kind.unlisted_image, image, "no split holds it")

    listing.named_splits.update(split for _, split in selected)
    ambiguous = {problem.file for problem in strays if problem.kind == Kind.ambiguous_image}
    selected = [(image, split) for image, split in selected if image not in ambiguous]
    _refuse_if_mostly_unlabelled(root, selected, labels)
    for image, split in selected:
        if image not in labels:
            listing.report(Kind.no_label_file, image, "no label file")
            listing.entries.append(Entry(image, "", [], split))
        for file in labels.get(image, ()):
            try:
                lines = load_lines(root / file)
                boxes = [_box(line, names, bool(config and config.has_keypoints)) for line in lines]
                listing.entries.append(Entry(image, file, boxes, split))
            except ValueError as error:
                listing.report_bad_label(file, error)
    return listing


def _pair(files: Sequence[str], finder: ImageFinder) -> tuple[dict[str, list[str]], list[Problem]]:
    """Each image's label files, and a problem for each label that has no one image."""
    labels: dict[str, list[str]] = defaultdict(list)
    strays: list[Problem] = []
    for file in files:
        stem, suffix = posixpath.splitext(file)
        if suffix.lower() != ".txt" or fold(posixpath.basename(file)) in NAMES_FILES:
            continue
        found = finder.find(stem, split=split_of_path(file))
        if len(found) == 1:
            labels[found[0]].append(file)
        elif found:
            strays += [finder.problem(image, found, file) for image in found]
        elif "labels" in parts_of(fold(file))[:-1] and not _names_a_split_or_readme(stem):
            strays.append(finder.problem(file, found, "this label file"))
    return labels, strays


def _names_a_split_or_readme(stem: str) -> bool:
    name = fold(posixpath.basename(stem))
    return name.startswith("readme") or name in ("train", "val", "valid", "test")


def _by_folder(images: list[str], labels: dict[str, list[str]]) -> list[tuple[str, Split | None]]:
    """Where folders name the splits, a picture outside them (a plot, say) is no frame."""
    placed = [
        (image, split_of_path(image) or split_of_path(labels.get(image, [image])[0]))
        for image in images
    ]
    has_splits = any(split for _, split in placed)
    return [(image, split) for image, split in placed if split or not has_splits or image in labels]


def _refuse_if_mostly_unlabelled(
    root: Path, selected: list[tuple[str, Split | None]], labels: dict[str, list[str]]
) -> None:
    totals = Counter(split for _, split in selected)
    missing = Counter(split for image, split in selected if image not in labels)
    counts = [("", missing.total(), totals.total())]
    # In a handful of images, chance alone can make most of them empty.
    counts += [
        (f"{split} ", count, totals[split])
        for split, count in missing.items()
        if totals[split] >= 10 or count == totals[split] > 1
    ]
    for split, count, total in counts:
        if 2 * count > total:
            raise DatasetError(
                root,
                f"{count:,} of {total:,} {split}images have no label file, so the labels seem to "
                "be missing. Put images/a.jpg's in labels/a.txt, which is empty for no box.",
            )


def _box(line: str, names: dict[int, str] | None, has_keypoints: bool) -> Box:
    index, *values = map(number, line.split())
    if has_keypoints or len(values) == 5:  # the fifth is a model's confidence
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"`{line:.60}` is neither a box nor a polygon")
    if max(map(abs, values)) > _LARGEST_SHARE:
        raise ValueError(f"`{line:.60}` is in pixels, where YOLO takes shares from 0 to 1")
    if index < 0 or not index.is_integer() or (names is not None and int(index) not in names):
        raise ValueError(f"class {index:g} is not among the class names")
    name = str(int(index)) if names is None else names[int(index)]
    if len(values) == 4:
        x, y, width, height = values
        return Box(name, x - width / 2, y - height / 2, width, height)
    xs, ys = values[0::2], values[1::2]
    return Box(name, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
