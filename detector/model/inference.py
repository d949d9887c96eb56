"""Running a network over many images, with boxes in each image's own pixels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from blur.support.console import echo
from blur.support.parallel import map_ahead
from blur.support.values import grouped
from detector.data.dataset import Frame, most_boxes
from detector.detection import CocoResult, Detection
from detector.model.batch import Batch, Pixels, Sample, canvas_for, collate
from detector.model.kernel_checks import adopt_kernels
from detector.model.network import Network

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
    stream, on_gpu = iter(images), network.device.type == "cuda"

    def pack(group: list[tuple[int, Resized]]) -> Batch:
        return collate([Sample(image.pixels) for _, image in group], pinned=on_gpu)

    while window := list(islice(stream, 4 * batch_size)):
        present = [(n, image) for n, (_, image) in enumerate(window) if image is not None]
        groups = [
            same_shape[start : start + batch_size]
            for same_shape in grouped(present, _shape).values()
            for start in range(0, len(same_shape), batch_size)
        ]
        found: dict[int, list[Detection]] = {}
        packed = map_ahead(pack, groups, threads=4 if on_gpu else 1)
        for group, batch in zip(groups, packed, strict=True):
            outputs = _detect(network, batch.to(network.device), most_boxes)
            for (n, image), *output in zip(group, *outputs, strict=True):
                found[n] = _detections(image, classes, *output)
        yield from ((tag, found.get(n)) for n, (tag, _) in enumerate(window))


def detect_frames(
    network: Network,
    classes: Sequence[str],
    frames: Sequence[Frame],
    category_ids: Mapping[str, int],
    load: Callable[[Frame], Pixels],
    micro_batch: int,
    threads: int = 1,
) -> Iterator[CocoResult]:
    """COCO results for a split. Small frames go in several micro-batches at once."""
    fitting = _PIXELS_AT_ONCE // network.shape.image_size**2
    batch_size = max(micro_batch, min(4 * micro_batch, fitting))
    images = map_ahead(
        lambda f: (f.id, Resized(load(f), f.width, f.height)), frames, threads=threads
    )
    return (
        detection.as_coco(image_id, category_ids)
        for image_id, detections in detect_each(
            network, classes, images, batch_size, most_boxes(frames)
        )
        for detection in detections or ()
    )


def _shape(numbered: tuple[int, Resized]) -> tuple[int, int]:
    return canvas_for(numbered[1].pixels.shape)


def _detect(network: Network, batch: Batch, most_boxes: int) -> list[NDArray[Any]]:
    if network.device.type == "cuda" and not network.has_tried_kernels:
        # Two images, even of a batch of one, show a kernel that mixes images up.
        pair = Batch(*(tensor[[0, -1]] for tensor in batch))
        pair.pixels[1].bitwise_not_()
        for warning in adopt_kernels(network, lambda: network.detect(pair)):
            echo(warning)
    return [output.cpu().numpy() for output in network.detect(batch, most_boxes)]


def _detections(image: Resized, classes: Sequence[str], *found: NDArray[Any]) -> list[Detection]:
    corners, scores, labels = (values[found[1] > 0] for values in found)
    growth = image.width / image.pixels.shape[1], image.height / image.pixels.shape[0]
    boxes = (corners * np.tile(growth, 2)).round(2)
    boxes[:, 2:] = (boxes[:, 2:] - boxes[:, :2]).round(2)
    rows = zip(labels.tolist(), scores.astype(float).round(5).tolist(), boxes.tolist(), strict=True)
    return [Detection(classes[label - 1], score, tuple(box)) for label, score, box in rows]
