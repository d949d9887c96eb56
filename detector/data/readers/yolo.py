"""YOLO: a text file of boxes or polygons for each image, with or without a YAML file."""

from collections.abc import Sequence
from pathlib import Path

from blur.support.values import grouped
from detector.data.dataset import Box, Split
from detector.data.problems import DatasetError, Kind
from detector.data.readers.documents import load_lines
from detector.data.readers.finder import ImageFinder
from detector.data.readers.listing import Entry, Listing
from detector.data.readers.names import is_derived
from detector.data.readers.yolo_config import YoloConfig, select
from detector.data.readers.yolo_lines import Row, box_of, lengths_of_boxes, parse_row
from detector.data.readers.yolo_names import read_names
from detector.data.readers.yolo_pairs import frames_among, pair

Placed = list[tuple[str, Split | None]]


def read_yolo(
    root: Path, files: Sequence[str], finder: ImageFinder, config: YoloConfig | None
) -> Listing | None:
    """Read the YOLO labels among `files`. With no `config` and no labels, return None."""
    labels, strays = pair(files, finder)
    if config is None and not labels and not strays:
        return None
    config = config or YoloConfig()
    listing = Listing(format="YOLO", boxes_are_shares=True, synthetic=config.synthetic)
    listing.config_file = config.file
    selected = select(root, files, finder, config, listing)
    if selected and config.has_lists:  # which may well leave labelled images out
        strays = [problem for problem in strays if problem.kind != Kind.missing_image]
    listing.problems += strays
    lost = (problem.file for problem in strays if problem.kind != Kind.unused_file)
    listing.named_splits.update(map(finder.splits.of_path, lost))
    selected = selected or _by_folder(finder, labels)
    for image in sorted(labels.keys() - {image for image, _ in selected}):
        listing.report(Kind.unlisted_image, image, "no split holds it")
    listing.named_splits.update(split for _, split in selected)

    boxes = _read_boxes(
        root, files, [labels.get(image, []) for image, _ in selected], config, listing
    )
    ambiguous = {problem.file for problem in strays if problem.kind == Kind.ambiguous_image}
    frames_are_derived = any(map(is_derived, labels))
    for image, split in selected:
        for file in labels.get(image, ()):
            if file in boxes:
                listing.entries.append(Entry(image, file, list(boxes[file]), split))
        if image in labels or image in ambiguous or finder.is_second_copy(image):
            continue
        if frames_are_derived or not is_derived(image):
            listing.entries.append(Entry(image, "", [], split))
    return listing


def _by_folder(finder: ImageFinder, labels: dict[str, list[str]]) -> Placed:
    """Where folders name the splits, a picture outside them (a plot, say) is no frame."""
    split_of = finder.splits.of_path
    placed = [
        (image, split_of(image) or split_of(labels.get(image, [image])[0]))
        for image in (frames_among(finder.images, labels) if labels else finder.images)
    ]
    has_splits = any(split for _, split in placed)
    return [(image, split) for image, split in placed if split or not has_splits or image in labels]


def _read_boxes(
    root: Path, files: Sequence[str], labels: list[list[str]], config: YoloConfig, listing: Listing
) -> dict[str, list[Box]]:
    rows: dict[str, list[Row]] = {}
    for file in dict.fromkeys(file for group in labels for file in group):
        try:
            rows[file] = list(map(parse_row, load_lines(root / file)))
        except ValueError as error:
            listing.report_bad_label(file, error)
    by_length = grouped((row for group in rows.values() for row in group), len)
    try:
        of_boxes = lengths_of_boxes(by_length, config.task)
    except ValueError as error:
        longest = max(rows, key=lambda file: max(map(len, rows[file]), default=0))
        raise DatasetError(root / longest, str(error)) from error
    _report_further_columns(rows, of_boxes if config.task != "pose" else set(), listing)
    sixth = [(row[5], file) for file, group in rows.items() for row in group if len(row) == 6]
    if sixth and 1 < max(sixth)[0] <= 360 and config.task not in ("pose", "track"):
        listing.may_hold_angles = max(sixth)[1]

    used = {int(row[0]) for group in by_length.values() for row in group}
    names = config.names or read_names(root, files, config.names_file, used)
    names = names or {index: str(index) for index in used}
    listing.class_names = names
    for index in sorted(names):
        listing.category_ids.setdefault(names[index], index)
    boxes = {}
    for file, group in rows.items():
        try:
            boxes[file] = [
                box_of(row, names[int(row[0])], begins_with_box=len(row) in of_boxes)
                for row in group
            ]
        except KeyError as error:
            listing.report(Kind.bad_label, file, f"class {error} is not among the class names")
        except ValueError as error:
            listing.report_bad_label(file, error)
    return boxes


def _report_further_columns(
    rows: dict[str, list[Row]], lengths: set[int], listing: Listing
) -> None:
    """Once for each kind of line, but for a plain confidence."""
    examples = {
        len(row): file
        for file, group in rows.items()
        for row in group
        if len(row) in lengths and len(row) > 5 and not (len(row) == 6 and 0 <= row[5] <= 1)
    }
    for length, file in examples.items():
        taken = {6: "a track id", 7: "a confidence and a track id"}
        listing.report(Kind.unused_columns, file, f"taken for {taken.get(length, 'keypoints')}")
