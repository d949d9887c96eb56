"""Synthetic frames of a camera's size."""

from pathlib import Path

import cv2
import numpy as np

from detector.data.synthetic import scene


def write_jpegs(folder: Path, count: int, width: int, height: int) -> None:
    folder.mkdir()
    random = np.random.default_rng(0)
    grain = random.integers(0, 6, (height, width, 1), np.uint8).repeat(3, axis=2)
    for number in range(count):
        pixels = cv2.add(cv2.resize(scene(random)[0], (width, height)), grain)
        cv2.imwrite(str(folder / f"{number}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
