"""Writing a dataset, images and all, for another trainer."""

from collections.abc import Iterator
from pathlib import Path

from detector.data.dataset import Dataset
from detector.data.writers import coco, voc, yolo
from detector.data.writers.originals import Originals

_WRITERS = {"coco": coco, "yolo": yolo, "voc": voc}
_AS_READ = {"COCO": "coco", "YOLO": "yolo", "Pascal VOC": "voc"}


def write_dataset(
    dataset: Dataset, folder: Path, format: str, originals: Originals | None
) -> list[str]:
    """In the format of the `originals`, each label is as it was. Returns what is lost, in words."""
    if originals and _AS_READ[originals.listing.format] == format:
        _WRITERS[format].write_originals(dataset, folder, originals)
        return []
    _WRITERS[format].write_boxes(dataset, folder, originals.classes if originals else [])
    return list(_losses(dataset, format, originals))


def _losses(dataset: Dataset, format: str, originals: Originals | None) -> Iterator[str]:
    frames = (frame for frames in dataset.splits.values() for frame in frames)
    if format == "yolo" and any(box.crowd for frame in frames for box in frame.boxes):
        yield "YOLO cannot mark crowd boxes, so they are left out."
    if originals:
        read = _AS_READ[originals.listing.format]
        if fields := sorted(_WRITERS[read].beyond_boxes(originals)):
            yield (
                f"Only boxes carry over to another format, so these are lost: {', '.join(fields)}. "
                f"--format {read} keeps them."
            )
