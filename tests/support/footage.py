"""Synthetic photos and videos, as a YOLO dataset."""

import json

import cv2
import numpy as np

from detector.data.synthetic import generate, scene
from tests.support.images import write


def photo(seed):
    random = np.random.default_rng(seed)
    while not (drawn := scene(random))[1]:
        pass
    return drawn[0]


def video(seed, frames):
    """A camera that sways over one table."""
    table, random = photo(seed), np.random.default_rng(seed)
    corners = np.cumsum(random.choice([-14, 14], (frames, 2)), axis=0) % 56
    return [
        table[y : y + 200, x : x + 200]
        for x, y in abs(corners - 28) + random.integers(0, 20, (frames, 2))
    ]


def write_frames(root, frames, label="0 .5 .5 .3 .3"):
    """`frames` maps names, such as `train/a`, to pixels."""
    for name, pixels in frames.items():
        write(root / f"images/{name}.jpg", cv2.imencode(".jpg", pixels)[1].tobytes())
        write(root / f"labels/{name}.txt", label)
    return root


def write_mislabelled(folder):
    """Synthetic scenes. Most training frames are then blurred, and have their classes swapped."""
    generate(folder, {"train": 160, "val": 40})
    labels = folder / "annotations/instances_train.json"
    document = json.loads(labels.read_text())
    for image in document["images"][60:]:
        path = str(folder / "train" / image["file_name"])
        cv2.imwrite(path, cv2.GaussianBlur(cv2.imread(path), (0, 0), 2))
    for annotation in document["annotations"]:
        if annotation["image_id"] > 60:
            annotation["category_id"] = 3 - annotation["category_id"]
    labels.write_text(json.dumps(document))
    return folder
