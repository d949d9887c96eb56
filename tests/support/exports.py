"""Small datasets, written as labelling tools write them."""

import json
import zlib
from typing import NamedTuple
from xml.sax.saxutils import escape

import yaml

from detector.data.loading import DataOptions, check_dataset
from detector.metrics.coco import evaluate
from tests.support.images import encode, noise, write


class Photo(NamedTuple):
    stem: str
    boxes: list
    """Of (name, x, y, width, height)."""
    width: int = 64
    height: int = 48

    @property
    def jpeg(self):
        return encode(noise(zlib.crc32(self.stem.encode()), self.width, self.height))


REAL_EXPORTS = [
    "roboflow-coco",
    "roboflow-yolo",
    "yolo-polygons",
    "voc-labelimg",
    "label-studio-coco",
    "coco2017",
]
CLEAN = {
    "train": [
        Photo("a", [("food", 4, 6, 20, 10), ("tea", 30, 8, 12, 30)]),
        Photo("b", [("food", 0, 0, 64, 48)]),
        Photo("c", []),
    ],
    "val": [Photo("d", [("food", 10, 10, 8, 8), ("tea", 1, 2, 30, 40)]), Photo("e", [])],
    "test": [Photo("f", [("food", 5, 5, 9, 9), ("tea", 20, 20, 10, 10)])],
}


def classes_of(splits):
    return sorted({box[0] for photos in splits.values() for photo in photos for box in photo.boxes})


def write_coco(root, splits=CLEAN, edit=lambda document, split: None):
    classes = classes_of(splits)
    for split, photos in splits.items():
        boxes = [(n, box) for n, photo in enumerate(photos, 1) for box in photo.boxes]
        document = {
            "images": [
                {"id": n, "file_name": f"{p.stem}.jpg", "width": p.width, "height": p.height}
                for n, p in enumerate(photos, 1)
            ],
            "annotations": [
                {"id": n, "image_id": image, "category_id": classes.index(name) + 1, "bbox": bbox}
                for n, (image, (name, *bbox)) in enumerate(boxes, 1)
            ],
            "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
        }
        edit(document, split)
        write(root / "annotations" / f"instances_{split}.json", json.dumps(document))
        for photo in photos:
            write(root / split / f"{photo.stem}.jpg", photo.jpeg)
    return root


def write_yolo(root, splits=CLEAN):
    classes = classes_of(splits)
    for split, photos in splits.items():
        for p in photos:
            lines = [
                f"{classes.index(name)} {(x + w / 2) / p.width:.6f} {(y + h / 2) / p.height:.6f} "
                f"{w / p.width:.6f} {h / p.height:.6f}\n"
                for name, x, y, w, h in p.boxes
            ]
            write(root / "labels" / split / f"{p.stem}.txt", "".join(lines))
            write(root / "images" / split / f"{p.stem}.jpg", p.jpeg)
    config = {split: f"images/{split}" for split in splits} | {"names": classes}
    write(root / "data.yaml", yaml.safe_dump(config))
    return root


def write_voc(root, splits=CLEAN):
    for split, photos in splits.items():
        write(root / "ImageSets/Main" / f"{split}.txt", "\n".join(p.stem for p in photos))
        for p in photos:
            objects = "".join(
                f"<object><name>{escape(name)}</name><difficult>0</difficult><bndbox><xmin>{x}</xmin>"
                f"<ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
                for name, x, y, w, h in p.boxes
            )
            size = f"<size><width>{p.width}</width><height>{p.height}</height></size>"
            xml = (
                f"<annotation><filename>{escape(p.stem)}.jpg</filename>{size}{objects}</annotation>"
            )
            write(root / "Annotations" / f"{p.stem}.xml", xml)
            write(root / "JPEGImages" / f"{p.stem}.jpg", p.jpeg)
    return root


WRITERS = {"coco": write_coco, "yolo": write_yolo, "voc": write_voc}


def check(path, **options):
    return check_dataset(path, DataOptions(**options))


def kinds(checked):
    return sorted(problem.kind.name for problem in checked.problems)


def assert_reads_as(dataset, splits=CLEAN):
    """The same boxes, and AP 100 when the written boxes come back as detections."""
    assert list(dataset.splits) == list(splits)
    for split, photos in splits.items():
        frames = dataset.splits[split]
        read = sorted([box[:5] for box in frame.objects] for frame in frames)
        assert read == sorted(sorted(photo.boxes) for photo in photos)
        results = [
            {"image_id": f.id, "category_id": dataset.category_ids[name], "bbox": bbox, "score": 1}
            for f in frames
            for name, *bbox in (box[:5] for box in f.objects)
        ]
        assert evaluate(frames, dataset.category_ids, results).metrics["ap"] > 99.999999
