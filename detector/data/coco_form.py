"""A dataset in COCO form, clean enough for pycocotools to count right."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from detector.data.dataset import Box, Dataset, Frame

# How each such file of ours begins.
SIGNATURE = b'{"info": {"synthetic": '


def coco_document(
    frames: Sequence[Frame], category_ids: Mapping[str, int], *, synthetic: bool = False
) -> dict[str, Any]:
    boxes = ((frame, box) for frame in frames for box in frame.boxes)
    return {
        "info": {"synthetic": synthetic},
        "images": [
            {"id": frame.id, "file_name": frame.name, "width": frame.width, "height": frame.height}
            | {"blur_score": frame.score, "digest": frame.digest}
            | ({} if frame.group is None else {"group": frame.group})
            | ({} if frame.unit is None else {"unit": frame.unit})
            | ({} if frame.video is None else {"video": frame.video})
            for frame in frames
        ],
        # From 1: pycocotools takes the id 0 for "no match".
        "annotations": [
            {
                "id": number,
                "image_id": frame.id,
                "category_id": category_ids[box.name],
                "bbox": [box.x, box.y, box.width, box.height],
                "area": box.width * box.height,
                "iscrowd": int(box.crowd),
            }
            for number, (frame, box) in enumerate(boxes, 1)
        ],
        "categories": [{"id": number, "name": name} for name, number in category_ids.items()],
    }


def annotation_files(dataset: Dataset) -> dict[str, bytes]:
    return {
        f"{split}.json": json.dumps(
            coco_document(frames, dataset.category_ids, synthetic=dataset.synthetic)
        ).encode()
        for split, frames in dataset.splits.items()
    }


def read_annotations(documents: Mapping[Any, dict[str, Any]], root: Path) -> Dataset:
    """The dataset that `annotation_files` gave, from its documents by split."""
    names = {c["id"]: c["name"] for c in documents["train"]["categories"]}
    splits = {}
    for split, document in documents.items():
        boxes: dict[int, list[Box]] = {image["id"]: [] for image in document["images"]}
        for record in document["annotations"]:
            x, y, width, height = record["bbox"]
            box = Box(names[record["category_id"]], x, y, width, height, bool(record["iscrowd"]))
            boxes[record["image_id"]].append(box)
        splits[split] = tuple(
            Frame(
                id=image["id"],
                name=image["file_name"],
                width=image["width"],
                height=image["height"],
                digest=image["digest"],
                score=image["blur_score"],
                boxes=tuple(boxes[image["id"]]),
                group=image.get("group"),
                unit=image.get("unit"),
                video=image.get("video"),
            )
            for image in document["images"]
        )
    return Dataset(
        root=root,
        splits=splits,
        category_ids={name: number for number, name in names.items()},
        synthetic=documents["train"]["info"]["synthetic"],
    )
