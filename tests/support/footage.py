"""Synthetic photos and videos, as a YOLO dataset."""

import cv2
import numpy as np

from detector.data.synthetic import scene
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
