"""Synthetic frames of a camera's size."""

from pathlib import Path

import cv2
import numpy as np

from blur.support.files import digest_of
from blur.support.parallel import map_ahead
from detector.data.dataset import Box, Frame, Frames
from detector.data.synthetic import scene


def write_jpegs(folder: Path, count: int, width: int, height: int) -> Frames:
    folder.mkdir()
    grain = np.random.default_rng(0).integers(0, 6, (height, width, 1), np.uint8).repeat(3, axis=2)

    def write(number: int) -> Frame:
        small, boxes = scene(np.random.default_rng([1, number]))
        path, pixels = folder / f"{number}.jpg", cv2.add(cv2.resize(small, (width, height)), grain)
        cv2.imwrite(str(path), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
        scales = np.array([width / small.shape[1], height / small.shape[0]] * 2)
        grown = tuple(Box(box.name, *(scales * box[1:5]).tolist()) for box in boxes)
        return Frame(number, path.name, width, height, digest_of(path.read_bytes()), 0, grown)

    return tuple(map_ahead(write, range(count)))


def write_video(path: Path, count: int, width: int, height: int) -> None:
    """A camera that pans over one table, at 30 frames a second."""
    table = cv2.resize(scene(np.random.default_rng(0))[0], (width + count, height))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (width, height))
    for left in range(count):
        writer.write(np.ascontiguousarray(table[:, left : left + width]))
    writer.release()
