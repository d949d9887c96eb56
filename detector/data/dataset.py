"""The one dataset type. Nothing that uses it knows which format it was read from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from blur.support.files import fingerprint

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


class Box(NamedTuple):
    """In pixels of the upright image, from its top left corner."""

    name: str
    x: float
    y: float
    width: float
    height: float
    crowd: bool = False
    """Neither learnt nor scored: COCO's `iscrowd`, or VOC's `difficult`."""


class Frame(NamedTuple):
    id: int
    name: str
    """The path under the dataset's root, with forward slashes."""
    width: int
    height: int
    digest: str
    """Of the file's bytes."""
    score: float
    boxes: tuple[Box, ...]
    group: str | None = None
    unit: str | None = None
    """Shared by frames that are not independent of each other. None for a frame on its own."""
    video: str | None = None
    """The first frame of its video or burst. That is within its unit, unless it was cut."""
    signature: bytes = b""
    """Eight by eight grey levels, by which a model knows copies of its training frames."""
    original: str = ""
    """The digest of the frame that this one was restored from."""

    @property
    def unit_name(self) -> str:
        return self.unit or self.name

    @property
    def objects(self) -> list[Box]:
        return [box for box in self.boxes if not box.crowd]

    def mirrored(self) -> "Frame":
        """With its boxes where they lie once it is flipped from left to right."""
        boxes = (box._replace(x=self.width - box.x - box.width) for box in self.boxes)
        return self._replace(boxes=tuple(boxes))


Frames = tuple[Frame, ...]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    root: Path
    """The folder that the frames' names start from."""
    splits: Mapping[Split, Frames]
    category_ids: Mapping[str, int]
    synthetic: bool = False

    @cached_property
    def classes(self) -> list[str]:
        """Those with a box in any split."""
        return sorted(count_boxes(frame for frames in self.splits.values() for frame in frames))

    @cached_property
    def trained_classes(self) -> list[str]:
        """Those that a model can learn, in the order of its outputs."""
        return sorted(count_boxes(self.splits["train"]))

    @cached_property
    def split_fingerprints(self) -> dict[Split, str]:
        """Each changes whenever an evaluation on its split could."""
        return {
            split: fingerprint([self.category_ids, [(f.id, f.digest, f.boxes) for f in frames]])
            for split, frames in self.splits.items()
        }

    @cached_property
    def cut_videos(self) -> int:
        """How many videos were cut into several units, since there are too few to deal whole."""
        pairs = {(f.video, f.unit) for frames in self.splits.values() for f in frames if f.video}
        return sum(units > 1 for units in Counter(video for video, _ in pairs).values())

    @cached_property
    def digests(self) -> set[str]:
        return {frame.digest for frames in self.splits.values() for frame in frames}

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.split_fingerprints)


def count_rows(images: int, empty: int, boxes: Mapping[str, int]) -> dict[str, int]:
    """The rows that every table of counts has."""
    by_class = {f"{name} boxes": count for name, count in boxes.items()}
    return {"images": images, "  with no box": empty, **by_class}


def tally(frames: Frames, classes: Iterable[str]) -> tuple[int, int, dict[str, int]]:
    """How many images there are, how many have no box, and the boxes of each class."""
    boxes = count_boxes(frames)
    empty = sum(not frame.objects for frame in frames)
    return len(frames), empty, {name: boxes[name] for name in classes}


def count_boxes(frames: Iterable[Frame]) -> Counter[str]:
    return Counter(box.name for frame in frames for box in frame.boxes if not box.crowd)


def most_boxes(frames: Iterable[Frame]) -> int:
    return max((len(frame.objects) for frame in frames), default=0)
