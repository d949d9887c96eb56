"""What a reader hands back: the annotations' claims, before any image is opened."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from detector.data.dataset import Box, Split
from detector.data.problems import Kind, Problem, cause_of


class PlaceInVideo(NamedTuple):
    video: tuple[str, ...]
    number: float


class Entry(NamedTuple):
    name: str
    """An image file that exists, as a path under the images' root."""
    source: str
    """The annotation file, or nothing for an image that has no labels."""
    boxes: list[Box]
    split: Split | None
    id: object = None
    size: tuple[float, float] | None = None
    """The declared width and height."""
    place: PlaceInVideo | None = None


@dataclass(kw_only=True)
class Listing:
    format: str
    entries: list[Entry] = field(default_factory=list)
    category_ids: dict[str, object] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    named_splits: set[Split | None] = field(default_factory=set)
    """Those that the annotations name, even where no entry came of it."""
    boxes_are_shares: bool = False
    """Whether coordinates run from 0 to 1."""
    synthetic: bool = False
    root: Path = Path()
    """The folder that the annotation files' names start from."""
    config_file: str = ""
    class_names: dict[int, str] = field(default_factory=dict)
    """YOLO's, by their numbers."""
    may_hold_angles: str = ""
    """A YOLO label file whose sixth column nothing shows to be a track id."""

    @property
    def splits(self) -> set[Split | None]:
        """All that are named, by the annotations or by an entry."""
        return (self.named_splits | {entry.split for entry in self.entries}) - {None}

    def report(self, kind: Kind, file: str, message: str) -> None:
        self.problems.append(Problem(kind, file, message))

    def report_bad_label(self, file: str, error: ValueError) -> None:
        self.report(Kind.bad_label, file, cause_of(error))


def around_turned(box: Box, degrees: float) -> Box:
    """The upright box around one that is turned about its centre, as CVAT keeps them."""
    if not degrees:
        return box
    cos, sin = (abs(function(math.radians(degrees))) for function in (math.cos, math.sin))
    width, height = box.width * cos + box.height * sin, box.width * sin + box.height * cos
    sides = box.x + (box.width - width) / 2, box.y + (box.height - height) / 2, width, height
    x, y, width, height = (round(value, 2) + 0.0 for value in sides)
    return box._replace(x=x, y=y, width=width, height=height)
