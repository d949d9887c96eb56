"""COCO: `annotations/instances_train.json` beside `train/`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from blur.support.files import write_bytes
from blur.support.values import grouped
from detector.data.classes import assign_ids
from detector.data.coco_form import coco_document
from detector.data.dataset import Dataset, Frame, Split
from detector.data.readers.coco import id_text
from detector.data.readers.documents import load_json
from detector.data.readers.names import class_name
from detector.data.writers.images import copy_images
from detector.data.writers.originals import Originals

Record = dict[str, Any]
_OF_A_BOX = {"id", "image_id", "category_id", "bbox", "area", "iscrowd"}
_OF_AN_IMAGE = {"id", "file_name", "width", "height"}


def write_boxes(dataset: Dataset, folder: Path, declared: Sequence[str]) -> None:
    ids = assign_ids([*declared, *dataset.category_ids], dataset.category_ids)
    for split, frames in copy_images(dataset, folder):
        _write(folder, split, coco_document(frames, ids, synthetic=dataset.synthetic))


def write_originals(dataset: Dataset, folder: Path, originals: Originals) -> None:
    sources = {file: _Source(file) for file in originals.files}
    categories = _one_set_of_categories(list(sources.values()), originals)
    for split, frames in copy_images(dataset, folder):
        records, rest = [], next(iter(sources.values())).document
        for frame in frames:
            if entry := originals.entry_of(split, frame):
                source = sources[originals.file_of(entry)]
                image, of_image = source.images[id_text(entry.id)], source.of_image(entry.id)
                records.append((image | {"file_name": frame.name}, of_image))
                rest = source.document
            else:
                records.append((_unlabelled(frame), []))
        _number_if_clashing([image for image, _ in records])
        annotations = [
            a | {"image_id": image["id"]} for image, of_image in records for a in of_image
        ]
        _number_if_clashing([annotation for annotation in annotations if "id" in annotation])
        lists = {"images": [image for image, _ in records], "annotations": annotations}
        _write(folder, split, rest | lists | {"categories": categories})


def beyond_boxes(originals: Originals) -> set[str]:
    fields = set[str]()
    for document in (load_json(file, with_outlines=True) for file in originals.files):
        for key, known in (("annotations", _OF_A_BOX), ("images", _OF_AN_IMAGE)):
            records = document.get(key) or ()
            fields |= {name for r in records for name, value in r.items() if value} - known
    return fields


class _Source:
    def __init__(self, file: Path) -> None:
        self.document: Record = load_json(file, with_outlines=True)
        self.images = {id_text(image["id"]): image for image in self.document["images"]}
        self.categories: list[Record] = self.document.get("categories", [])
        self.new_ids: dict[str, int | None] = {}
        """For each category, if they change. None is dropped."""
        annotations = self.document.get("annotations") or ()
        self._by_image = grouped(annotations, lambda record: id_text(record["image_id"]))

    def of_image(self, image_id: object) -> list[Record]:
        of_image = self._by_image.get(id_text(image_id), [])
        if not self.new_ids:
            return of_image
        moved = (r | {"category_id": self.new_ids[id_text(r["category_id"])]} for r in of_image)
        return [record for record in moved if record["category_id"] is not None]


def _one_set_of_categories(sources: Sequence[_Source], originals: Originals) -> list[Record]:
    """As they were, unless classes were renamed or the files disagree."""
    if not originals.renames and all(s.categories == sources[0].categories for s in sources):
        return sources[0].categories
    ids, records = assign_ids(originals.classes, originals.listing.category_ids), {}
    for source in sources:
        for category in source.categories:
            name = originals.new_names[class_name(str(category["name"]))]
            source.new_ids[id_text(category["id"])] = ids[name] if name else None
            if name and name not in records:
                records[name] = category | {"id": ids[name], "name": name}
    return list(records.values())


def _unlabelled(frame: Frame) -> Record:
    return {"id": frame.id, "file_name": frame.name, "width": frame.width, "height": frame.height}


def _number_if_clashing(records: Sequence[Record]) -> None:
    """As when a drawn split holds frames from several files."""
    if len({id_text(record["id"]) for record in records}) < len(records):
        for number, record in enumerate(records, 1):
            record["id"] = number


def _write(folder: Path, split: Split, document: Record) -> None:
    write_bytes(folder / f"annotations/instances_{split}.json", json.dumps(document).encode())
