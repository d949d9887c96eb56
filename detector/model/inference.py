"""Running a network over many images, with boxes in each image's own pixels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from blur.support.console import say
from blur.support.parallel import map_ahead
from blur.support.values import grouped
from detector.data.dataset import Frame
from detector.model.batch import Pixels, Sample, canvas_for, collate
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
                found |= zip(batch, _detect(network, classes, list(batch.values())), strict=True)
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
        for image_id, detections in detect_each(network, classes, images, batch_size)
        for detection in detections or ()
    ]


def _shape(numbered: tuple[int, Resized]) -> tuple[int, int]:
    return canvas_for(numbered[1].pixels.shape)


def _detect(
    network: Network, classes: Sequence[str], images: list[Resized]
) -> Iterator[list[Detection]]:
    batch = collate([Sample(image.pixels) for image in images]).to(network.device)
    if network.device.type == "cuda" and not network.has_tried_kernels:
        for doubt in adopt_kernels(network, batch):
            say(doubt)
    outputs = (output.tolist() for output in network.detect(batch))
    for image, corners, scores, labels in zip(images, *outputs, strict=True):
        across, down = image.width / image.pixels.shape[1], image.height / image.pixels.shape[0]
        found = []
        for box, score, label in zip(corners, scores, labels, strict=True):
            if not score:
                break
            x1, y1, x2, y2 = (round(v * s, 2) for v, s in zip(box, (across, down) * 2, strict=True))
            bbox = x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)
            found.append(Detection(classes[label - 1], round(score, 5), bbox))
        yield found
