"""What can be wrong with a dataset, and how each kind is told."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from blur.support.errors import InputError
from blur.support.values import grouped


class Kind(Enum):
    """Each value is the heading under which the kind is listed."""

    bad_dataset = "The dataset cannot be used"

    missing_image = "Missing images"
    unreadable_image = "Unreadable or cut-off images"
    size_mismatch = "Images whose declared size contradicts the file"
    ambiguous_image = "Names that fit two files, or files with two sets of labels"
    bad_label = "Images whose labels cannot be read"

    clipped_box = "Boxes partly outside the frame, clipped"
    flat_box = "Boxes with no area inside the frame, left out"
    repeated_box = "Boxes that were given twice, counted once"
    unused_columns = "Numbers after the box on a YOLO line, left out"
    crowded_image = "Frames with more boxes than a detector usually reports"
    orphan_box = "Boxes of an image that is not listed, left out"
    turned_boxes = "Images labelled before their EXIF rotation, boxes turned with them"
    unlabelled_image = (
        "Unlabelled images, left out (--unlabelled empty counts them as empty frames)"
    )
    unlisted_image = "Labelled images in no split, left out"
    no_label_file = "Images with no labels, taken as empty frames"
    unused_file = "Annotation files not read"
    unused_split = "Splits not used"
    copy_across_splits = "Copies of an image in another split (those in training are left out)"
    neighbour_across_splits = (
        "Held-out frames whose video, burst or variant is trained on, which flatters AP"
    )
    gap_frame = "Frames left out as a gap between two splits of one video"
    group_across_splits = "Groups in more than one split, which flatter AP"
    class_missing = "Classes missing from a split"


BAD_IMAGE_KINDS = frozenset(
    {
        Kind.missing_image,
        Kind.unreadable_image,
        Kind.size_mismatch,
        Kind.ambiguous_image,
        Kind.bad_label,
    }
)
LEAK_KINDS = (Kind.neighbour_across_splits, Kind.group_across_splits)


class Problem(NamedTuple):
    kind: Kind
    file: str
    message: str

    def as_json(self) -> dict[str, str]:
        return {"kind": self.kind.name, "file": self.file, "message": self.message}


class DatasetError(InputError):
    """A fault that no image's removal would mend."""

    def __init__(self, file: str | Path, message: str) -> None:
        super().__init__(f"{file}: {message}")
        self.problem = Problem(Kind.bad_dataset, str(file), message)


def cause_of(error: ValueError) -> str:
    """Without the file's name."""
    return error.problem.message if isinstance(error, DatasetError) else str(error)


def refuse_bad_images(problems: Iterable[Problem], root: Path) -> None:
    if bad_images := [problem for problem in problems if problem.kind in BAD_IMAGE_KINDS]:
        raise InputError(
            f"{root} has bad images or labels. Mend them, or go on without them "
            f"with --skip-bad-images.\n{describe(bad_images, examples=None)}"
        )


def describe(problems: Iterable[Problem], *, examples: int | None) -> str:
    """List problems by kind, with counts, and with all files or only some `examples`."""
    by_kind = grouped(problems, lambda problem: problem.kind)
    lines = []
    for kind in Kind:
        if found := by_kind.get(kind):
            lines.append(f"{kind.value}: {len(found):,}")
            lines += [f"  {problem.file}: {problem.message}" for problem in found[:examples]]
            if examples is not None and len(found) > examples:
                lines.append(f"  and {len(found) - examples:,} more")
    return "\n".join(lines)
