"""Running a network over many images, with boxes in each image's own pixels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from blur.support.console import say
from blur.support.parallel import map_ahead
from blur.support.values import grouped
from detector.data.dataset import Frame, most_boxes
from detector.model.batch import Batch, Pixels, Sample, canvas_for, collate
from detector.model.detection import CocoResult, Detection
from detector.model.network import Network
from detector.model.trusting import adopt_kernels

Tag = TypeVar("Tag")
_PIXELS_AT_ONCE = 1 << 20


class Resized(NamedTuple):
    pixels: Pixels
    width: int
    height: int
    """Before resizing."""


def detect_each(
    network: Network,
    classes: Sequence[str],
    images: Iterable[tuple[Tag, Resized | None]],
    batch_size: int,
    most_boxes: int = 0,
) -> Iterator[tuple[Tag, list[Detection] | None]]:
    """Yield each tag with its image's detections, in order. No image gives None.

    Only images of one padded shape share a batch, or padding would let neighbours sway each other.
    """
    stream = iter(images)
    while window := list(islice(stream, 4 * batch_size)):
        present = [(n, image) for n, (_, image) in enumerate(window) if image is not None]
        found: dict[int, list[Detection]] = {}
        for same_shape in grouped(present, _shape).values():
            for start in range(0, len(same_shape), batch_size):
                batch = dict(same_shape[start : start + batch_size])
                each = _detect(network, classes, list(batch.values()), most_boxes)
                found |= zip(batch, each, strict=True)
        yield from ((tag, found.get(n)) for n, (tag, _) in enumerate(window))


def detect_frames(
    network: Network,
    classes: Sequence[str],
    frames: Sequence[Frame],
    category_ids: Mapping[str, int],
    load: Callable[[Frame], Pixels],
    micro_batch: int,
    threads: int = 1,
) -> list[CocoResult]:
    """COCO results for a split. Small frames go in several micro-batches at once."""
    fitting = _PIXELS_AT_ONCE // network.shape.image_size**2
    batch_size = max(micro_batch, min(4 * micro_batch, fitting))
    images = map_ahead(
        lambda f: (f.id, Resized(load(f), f.width, f.height)), frames, threads=threads
    )
    return [
        detection.as_coco(image_id, category_ids)
        for image_id, detections in detect_each(
            network, classes, images, batch_size, most_boxes(frames)
        )
        for detection in detections or ()
    ]


def _shape(numbered: tuple[int, Resized]) -> tuple[int, int]:
    return canvas_for(numbered[1].pixels.shape)


def _detect(
    network: Network, classes: Sequence[str], images: list[Resized], most_boxes: int
) -> Iterator[list[Detection]]:
    on_gpu = network.device.type == "cuda"
    batch = collate([Sample(image.pixels) for image in images], pinned=on_gpu).to(network.device)
    if on_gpu and not network.has_tried_kernels:
        first = Batch(*(tensor[:1] for tensor in batch))
        for doubt in adopt_kernels(network, lambda: network.detect(first)):
            say(doubt)
    outputs = (output.cpu().numpy() for output in network.detect(batch, most_boxes))
    for image, corners, scores, labels in zip(images, *outputs, strict=True):
        growth = image.width / image.pixels.shape[1], image.height / image.pixels.shape[0]
        boxes = (corners[scores > 0] * np.tile(growth, 2)).round(2)
        boxes[:, 2:] = (boxes[:, 2:] - boxes[:, :2]).round(2)
        found = zip(
            labels.tolist(), scores.astype(float).round(5).tolist(), boxes.tolist(), strict=False
        )
        yield [Detection(classes[label - 1], score, tuple(box)) for label, score, box in found]
