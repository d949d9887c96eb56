"""COCO, as the official release, Roboflow, CVAT and Label Studio write it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detector.data.dataset import SPLITS, Box, Split
from detector.data.problems import DatasetError, Kind
from detector.data.readers.documents import load_json, number
from detector.data.readers.finder import ImageFinder
from detector.data.readers.listing import Entry, Listing, PlaceInVideo, around_turned
from detector.data.readers.names import class_name, fold, own_folders, split_in_name, stem_of

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_LOOKS_LIKE_ANNOTATIONS = re.compile("annot|instances|coco|result|label", re.IGNORECASE)
_NOT_THE_SUBSET = re.compile("(?i)[_.-]?(instances|annotations?|coco)[_.-]?")


def read_coco(root: Path, files: Sequence[str], finder: ImageFinder) -> Listing | None:
    """Read the COCO files among `files`, or return None if there are none."""
    candidates = [file for file in files if file.lower().endswith(".json")]
    of_boxes = [f for f in candidates if not posixpath.basename(f).startswith(_OTHER_TASKS)]
    splits = {file: finder.splits.of_annotations(file) for file in of_boxes or candidates}
    listing = Listing(format="COCO")
    read: list[str] = []
    # Training comes first, so that its category ids are the ones kept.
    for file in sorted(splits, key=lambda file: (*SPLITS, None).index(splits[file])):
        document = _load(
            root, file, alone=len(files) == 1, may_lack_boxes=splits[file] == "test" and bool(read)
        )
        if document is None:
            continue
        split = splits[file]
        if split is None and read and splits[read[0]] == "train":
            listing.report(Kind.unused_file, file, "its name gives no split, and others do")
            continue
        if split is None and read and splits[read[0]]:
            split = "train"  # it holds all that no other split names
        try:
            _add(listing, document, file, split, finder)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
            message = f"not valid COCO ({cause}). Correct it or export it again."
            raise DatasetError(root / file, message) from error
        read.append(file)
    return listing if read else None


def _load(root: Path, file: str, *, alone: bool, may_lack_boxes: bool) -> dict[str, Any] | None:
    """A stray JSON file is passed over, but one that was meant as annotations must be sound."""
    named_for_split = split_in_name(file)
    meant = alone or named_for_split or _LOOKS_LIKE_ANNOTATIONS.search(file)
    try:
        document = load_json(root / file)
    except DatasetError:
        if meant or "/" not in file:
            raise
        return None
    keys = {"images", "annotations", "categories"}
    present = {k for k in keys if isinstance(document, dict) and isinstance(document.get(k), list)}
    if may_lack_boxes and "images" in present and not document.get("annotations"):
        return {"categories": [], **document, "annotations": []}
    if present == keys:
        return document
    if (
        (alone and present)
        or len(present) == 2
        or (meant and named_for_split and "instances" in file)
    ):
        lacking = " or ".join(f"`{key}`" for key in sorted(keys - present))
        raise DatasetError(root / file, f"not COCO: it has no list of {lacking}. Export it again.")
    return None


def _add(
    listing: Listing, document: dict[str, Any], file: str, split: Split | None, finder: ImageFinder
) -> None:
    info = document.get("info")
    listing.synthetic |= isinstance(info, dict) and info.get("synthetic") is True
    declared_names = _by_id(document["categories"], "name", "categories")
    names = {key: class_name(name) for key, name in declared_names.items()}
    for category in document["categories"]:
        listing.category_ids.setdefault(names[id_text(category["id"])], category["id"])
    file_names = _by_id(document["images"], "file_name", "images")

    marks_empty = {key for key, name in names.items() if fold(name) == "empty"}  # Camera Traps
    boxes: dict[str, list[Box | None]] = defaultdict(list)
    for annotation in document["annotations"]:
        image_id = id_text(annotation["image_id"])
        if image_id not in file_names:
            listing.report(Kind.orphan_box, file, f"no image has the id {image_id}")
        elif annotation.get("bbox") or id_text(annotation["category_id"]) not in marks_empty:
            boxes[image_id].append(_box(annotation, names))

    within = _folders_of_images(file, split)
    for image_id, image in {id_text(image["id"]): image for image in document["images"]}.items():
        name = file_names[image_id]
        listing.named_splits.add(split)
        found = finder.find(name, within=within, split=split)
        if len(found) != 1:
            listing.problems.append(finder.problem(name, found, file))
            continue
        if not (drawn := list(filter(None, boxes[image_id]))) and boxes[image_id]:
            listing.report(Kind.bad_label, found[0], f"{file} gives it a class, but no box")
            continue
        for _ in range(len(boxes[image_id]) - len(drawn)):
            listing.report(Kind.flat_box, found[0], "a shape that was begun and never drawn")
        size = number(image.get("width") or 0), number(image.get("height") or 0)
        declared = size if all(size) else None, _place_in_video(image, found[0])
        listing.entries.append(Entry(found[0], file, drawn, split, image["id"], *declared))


def _place_in_video(image: dict[str, Any], name: str) -> PlaceInVideo | None:
    """Each split's file may number its videos anew, so the frames' folders count too."""
    video = image.get("seq_id", image.get("video_id"))
    if video in (None, "", -1, "unknown"):
        return None
    place = image.get("frame_num", image.get("frame_id"))
    folders = own_folders(name.split("/")[:-1])
    return PlaceInVideo((*folders, id_text(video)), place if isinstance(place, int | float) else 0)


def _folders_of_images(file: str, split: Split | None) -> list[str]:
    """Likeliest first. CVAT keeps those of `instances_lunch.json` in `images/lunch`."""
    beside, subset = posixpath.dirname(file), _NOT_THE_SUBSET.sub("", stem_of(file))
    if split:
        return [posixpath.join(beside, split), posixpath.join(beside, subset), beside, split]
    return [posixpath.join(beside, subset), beside]


def _by_id(records: list[dict[str, Any]], field: str, plural: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for record in records:
        if not isinstance(record[field], str | int):
            raise ValueError(f"`{field}` is not text for the id {record['id']!r:.40}")
        key, value = id_text(record["id"]), str(record[field])
        if values.setdefault(key, value) != value:
            raise ValueError(f"the {plural} {values[key]} and {value} share the id {key}")
    return values


def id_text(value: object) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _box(annotation: dict[str, Any], names: dict[str, str]) -> Box | None:
    category = id_text(annotation["category_id"])
    where = f"annotation {annotation.get('id')!r:.40}"
    if category not in names:
        raise ValueError(
            f"{where} has the category_id {category:.40}, which is not in `categories`"
        )
    bbox = annotation.get("bbox") or _extent(annotation.get("segmentation"))
    if not bbox and not isinstance(annotation.get("segmentation"), dict):
        return None
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f"{where} has no `bbox` of four numbers")
    x, y, width, height = map(number, bbox)
    crowd = annotation.get("iscrowd") in (1, "1", "true")
    more = (
        annotation["attributes"] if isinstance(annotation.get("attributes"), dict) else annotation
    )
    box = Box(names[category], x, y, width, height, crowd)
    return around_turned(box, number(more.get("rotation") or 0))


def _extent(polygons: object) -> list[float] | None:
    if not isinstance(polygons, list) or not any(polygons):
        return None
    points = [number(value) for polygon in polygons for value in polygon]
    xs, ys = points[0::2], points[1::2]
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
