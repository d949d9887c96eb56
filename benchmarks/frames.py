"""Synthetic frames of a camera's size."""

from itertools import chain, product
from pathlib import Path

import av
import cv2
import numpy as np

from blur.support.files import digest_of
from blur.support.parallel import map_ahead
from detector.data.dataset import Box, Frame, Frames
from detector.data.synthetic import scene

_PAN_FRAMES = 300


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


def write_video(path: Path, seconds: int, width: int, height: int) -> None:
    """H.264 at 30 frames a second and 8 Mbit/s, of a camera that pans over one table.

    Ten seconds are encoded and repeated. Keyframes are 50 frames apart, and so off the seconds.
    """
    table = cv2.resize(scene(np.random.default_rng(0))[0], (width + 2 * _PAN_FRAMES, height))
    table = cv2.add(table, np.random.default_rng(0).integers(0, 12, table.shape, np.uint8))
    options = {"preset": "veryfast", "g": "50", "b": "8M"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, options, width=width, height=height)
        assert isinstance(stream, av.VideoStream)
        views = (table[:, 2 * n : 2 * n + width].copy() for n in range(_PAN_FRAMES))
        frames = (av.VideoFrame.from_ndarray(np.asarray(view, np.uint8), "bgr24") for view in views)
        packets = [packet for frame in chain(frames, [None]) for packet in stream.encode(frame)]
        for offset, packet in product(range(0, 30 * seconds, _PAN_FRAMES), packets):
            copy = av.Packet(bytes(packet))
            copy.pts, copy.dts = (packet.pts or 0) + offset, (packet.dts or 0) + offset
            copy.stream, copy.time_base = stream, packet.time_base
            copy.is_keyframe = packet.is_keyframe
            container.mux(copy)
