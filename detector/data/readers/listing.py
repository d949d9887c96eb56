"""What a reader hands back: the annotations' claims, before any image is opened."""

from dataclasses import dataclass, field
from typing import NamedTuple

from detector.data.dataset import Box, Split
from detector.data.problems import DatasetError, Kind, Problem


class Entry(NamedTuple):
    name: str
    """An image file that exists, as a path under the images' root."""
    source: str
    """The annotation file."""
    boxes: list[Box]
    split: Split | None
    id: object = None
    size: tuple[float, float] | None = None
    """The declared width and height."""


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

    def report(self, kind: Kind, file: str, message: str) -> None:
        self.problems.append(Problem(kind, file, message))

    def report_bad_label(self, file: str, error: ValueError) -> None:
        cause = error.problem.message if isinstance(error, DatasetError) else str(error)
        self.report(Kind.bad_label, file, cause)
