"""Reading a dataset whole: annotations, images, classes and splits."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from blur.measures import Measure
from blur.support.console import counted
from blur.support.errors import InputError
from blur.support.table import Table
from blur.support.values import check_fields
from detector.data.classes import assign_ids, new_class_names, rename_classes
from detector.data.dataset import (
    SPLITS,
    Dataset,
    Frame,
    Frames,
    Split,
    count_boxes,
    count_rows,
    most_boxes,
    tally,
)
from detector.data.inspection import NO_ID, inspect
from detector.data.problems import (
    BAD_IMAGE_KINDS,
    LEAK_KINDS,
    DatasetError,
    Kind,
    Problem,
    describe,
    refuse_bad_images,
)
from detector.data.readers import dataset_folder, read_listing
from detector.data.readers.listing import Listing
from detector.data.readers.unlabelled import Unlabelled
from detector.data.splits import draw_splits, with_more_frames
from detector.recipe import USUAL_DETECTIONS, detection_limit


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """How to read the dataset."""

    images: Path | None = None
    """The folder of the frames, if they are kept apart from the annotations."""
    merge: Annotated[tuple[str, ...], arg(metavar="NEW=OLD,OLD ...")] = ()
    """Merge classes, as in `beverage=tea,milk 'food=*'`. A star is every class not named."""
    drop: Annotated[tuple[str, ...], arg(metavar="CLASS ...")] = ()
    """Leave out these classes' boxes. A star is every class not named in --merge."""
    group_by: Annotated[str | None, arg(metavar="LEVEL|PATTERN")] = None
    """Keep each person or video in one split: a folder level (1 is the outermost), or a regular
    expression on the name, such as `^(p[0-9]+)_`."""
    split_seed: int = 0
    """Seeds the splits that the dataset lacks."""
    resplit: bool = False
    """Pool the dataset's own splits, and draw them anew."""
    score_size: int | None = None
    """Score every image with its longer side scaled to this many pixels."""
    unlabelled: Unlabelled | None = None
    """Leave out the images that have no labels, or count them as empty frames. Default: `empty`
    for YOLO, whose tools write no file for an empty frame, and otherwise `skip`."""
    sixth_column: Literal["track-id"] | None = None
    """What the whole numbers after a YOLO box are. They could be angles, which are not read."""
    skip_bad_images: bool = False
    """Go on without the images that are missing, unreadable or at odds with their labels."""

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True, kw_only=True)
class Checked:
    """A dataset as it was read, without its bad images, and all that was found on the way."""

    path: Path
    dataset: Dataset
    copies: Set[str]
    """The training frames that are copies of held-out ones."""
    format: str
    supplied: frozenset[Split]
    """The splits that the dataset itself names."""
    drawn: tuple[Split, ...]
    """The splits that were drawn."""
    problems: tuple[Problem, ...]
    skip_bad_images: bool
    roots: frozenset[Path]
    folders: frozenset[Path]
    """Those directly under a root that hold images or labels."""

    @property
    def fatal_problems(self) -> list[Problem]:
        kinds = {Kind.bad_dataset, *(() if self.skip_bad_images else BAD_IMAGE_KINDS)}
        return [problem for problem in self.problems if problem.kind in kinds]

    @property
    def leaked(self) -> int:
        """The validation frames whose unit is trained on."""
        splits = _without(self.dataset, self.copies).splits
        trained = {frame.unit_name for frame in splits["train"]}
        return sum(frame.unit_name in trained for frame in splits["val"])

    def refuse_bad_images(self) -> None:
        refuse_bad_images(self.fatal_problems, self.dataset.root)

    def usable(self) -> Dataset:
        """The dataset to train on, or an error that lists all that stops a run."""
        self.refuse_bad_images()
        for problem in self.fatal_problems:
            raise InputError(f"{problem.file}: {problem.message}")
        return _without(self.dataset, self.copies)

    def refuse_inside(self, out: Path, flag: str) -> None:
        """An output may lie in the dataset's folder only in a new folder of its own."""
        real = out.resolve()
        if real in self.roots or not self.folders.isdisjoint([real, *real.parents]):
            raise InputError(f"{out} is among the dataset's own files. Give {flag} another folder.")

    def summary(self) -> str:
        """Table 1, then the problems that do not stop a run."""
        notes = [str(split_table(self.dataset, self.format))]
        if self.drawn:
            notes.append(f"Drawn with --split-seed, in whole units: {', '.join(self.drawn)}.")
        if cut := self.dataset.cut_videos:
            notes.append(
                f"There are too few videos to deal them whole. So {counted(cut, 'video')} had to "
                "be cut into stretches, and every split has its share of each, with gaps. "
                "Any result holds for this footage alone, and may flatter a model on new scenes."
            )
        fatal_problems = set(self.fatal_problems)
        notes.append(describe((p for p in self.problems if p not in fatal_problems), examples=5))
        if any(problem.kind in LEAK_KINDS for problem in self.problems):
            notes.append("--resplit draws the splits anew, so that no unit lies in two of them.")
        return "\n\n".join(filter(None, notes))


def read_labels(path: Path, options: DataOptions) -> tuple[Listing, Path]:
    """With the folder that its names start from. No image is decoded."""
    images = Path(options.images) if options.images else None
    listing, root = read_listing(path, images, options.unlabelled)
    if listing.may_hold_angles and not options.sixth_column:
        raise DatasetError(
            listing.may_hold_angles,
            "its sixth column holds whole numbers, which may be angles or track ids. For ids, give "
            "--sixth-column track-id. Export turned boxes as four corners, as YOLO's OBB has them.",
        )
    return listing, root


def check_dataset(path: Path, options: DataOptions, measures: Sequence[Measure] = ()) -> Checked:
    """The `measures` go into the index on the way, which saves decoding again."""
    from detector.data import units  # with OpenCV, which --help need not load

    group_of = units.grouper(options.group_by) if options.group_by else None
    listing, root = read_labels(path, options)
    rename_classes(listing, new_class_names(listing, options.merge, options.drop))
    found, measured = inspect(listing, root, options.score_size, measures)
    found, copies, moments = units.relate(found, listing, measured, group_of, root)
    splits, drawn = _complete(found, listing, options, moments)
    if "test" in splits and not count_boxes(splits["test"]):
        listing.report(Kind.unused_split, "test", "it has no box, so nothing can be tested on it")
        del splits["test"]
    names = (box.name for frames in splits.values() for frame in frames for box in frame.boxes)
    dataset = Dataset(
        root=root,
        splits={split: numbered(splits[split]) for split in SPLITS if split in splits},
        category_ids=assign_ids(names, listing.category_ids),
        synthetic=listing.synthetic,
    )
    copied, across = units.find_copies_across(dataset.splits, copies)
    leaks = units.find_leaks((usable := _without(dataset, copied)).splits)
    roots = {root, dataset_folder(path)}
    tops = {
        file.partition("/")[0]
        for entry in listing.entries
        for file in (entry.name, entry.source)
        if "/" in file
    }
    return Checked(
        path=path,
        dataset=dataset,
        copies=copied,
        format=listing.format,
        supplied=frozenset(filter(None, found)),
        drawn=drawn,
        problems=(*listing.problems, *across, *leaks, *_shortfalls(usable, path, len(copied))),
        skip_bad_images=options.skip_bad_images,
        roots=frozenset(root.resolve() for root in roots),
        folders=frozenset(
            (root / top).resolve() for root in roots for top in tops if (root / top).is_dir()
        ),
    )


def split_table(dataset: Dataset, kind: str) -> Table:
    """The paper's Table 1."""
    columns = [*dataset.splits.items(), ("total", sum(dataset.splits.values(), ()))]

    def rows(frames: Frames) -> dict[str, int]:
        counts = count_rows(*tally(frames, dataset.classes))
        if any(frame.unit for frame in columns[-1][1]):
            counts["units"] = len({frame.unit_name for frame in frames})
        if any(frame.video for frame in columns[-1][1]):
            counts["videos or bursts"] = len({frame.video for frame in frames} - {None})
        return counts

    return Table.of_columns(
        f"Table 1. The dataset ({kind}{', synthetic' if dataset.synthetic else ''})",
        {name: rows(frames) for name, frames in columns},
    )


def _complete(
    found: dict[Split | None, list[Frame]],
    listing: Listing,
    options: DataOptions,
    moments: Mapping[str, int],
) -> tuple[dict[Split, list[Frame]], tuple[Split, ...]]:
    """Settle which of the supplied splits stand, and draw validation and test where needed."""

    def draw(frames: list[Frame], wanted: list[Split]) -> dict[Split, list[Frame]]:
        drawn = draw_splits(frames, wanted, options.split_seed, moments)
        kept = {frame.name for side in drawn.values() for frame in side}
        for frame in (frame for frame in frames if frame.name not in kept):
            listing.report(Kind.gap_frame, frame.name, "it lies next to another split's frames")
        return drawn

    supplied: dict[Split, list[Frame]] = {}
    for split in SPLITS:
        names = {frame.name for frame in found.get(split, ())}
        if twin := next((s for s in supplied if {f.name for f in supplied[s]} == names), None):
            listing.report(Kind.unused_split, split, f"it is the very same files as {twin}")
        elif names:
            supplied[split] = found[split]
    loose = found.get(None, [])
    # A split whose images are all bad is still a split: others must not be drawn in its place.
    declared = listing.splits - set(found)
    named, seed = {*supplied, *declared}, options.split_seed
    if loose and named and "train" not in named:  # what the others leave is for training
        supplied["train"], loose = loose, []
        named.add("train")
    if options.resplit or len(named) <= 1:
        pooled = {frame.name: frame for frames in (*supplied.values(), loose) for frame in frames}
        splits = draw(list(pooled.values()), ["val", "test"])
        return splits, tuple(split for split in splits if split != "train")
    unlabelled = {entry.name for entry in listing.entries if not entry.source}
    empty = [f for f in loose if f.name in unlabelled and options.unlabelled == "empty"]
    supplied = with_more_frames(supplied, empty, seed)
    for frame in sorted(set(loose) - set(empty), key=lambda frame: frame.name):
        listing.report(Kind.unlisted_image, frame.name, "no split's folder or list holds it")
    if "train" in supplied and "val" not in named:
        return supplied | draw(supplied["train"], ["val"]), ("val",)
    return supplied, ()


def _without(dataset: Dataset, copies: Set[str]) -> Dataset:
    if not copies:
        return dataset
    kept = tuple(frame for frame in dataset.splits["train"] if frame.name not in copies)
    return replace(dataset, splits={**dataset.splits, "train": kept})


def numbered(frames: Sequence[Frame]) -> Frames:
    """By name, with the user's ids if all of the split's are usable."""
    ordered = sorted(frames, key=lambda frame: frame.name)
    ids = {frame.id for frame in ordered}
    if NO_ID not in ids and len(ids) == len(ordered):
        return tuple(ordered)
    return tuple(frame._replace(id=number) for number, frame in enumerate(ordered, 1))


def crowding(most: int) -> str:
    room = detection_limit(USUAL_DETECTIONS, most)
    return (
        f"one has {most:,} boxes, so the model reports and AP counts up to {room:,} a frame, "
        f"and not COCO's {USUAL_DETECTIONS}"
    )


def _shortfalls(dataset: Dataset, path: Path, copies: int) -> Iterator[Problem]:
    for split in SPLITS:
        frames = dataset.splits.get(split, ())
        boxes = count_boxes(frames)
        if (most := most_boxes(frames)) > USUAL_DETECTIONS and split != "train":
            yield Problem(Kind.crowded_image, split, crowding(most))
        if not boxes and split == "train" and copies:
            message = "its labelled training frames are all copies of held-out ones. Use --resplit."
            yield Problem(Kind.bad_dataset, str(path), message)
        elif not boxes and split != "test":
            yield Problem(
                Kind.bad_dataset,
                str(path),
                f"the {split} split has {counted(len(frames), 'usable image')} and no box. Label "
                "more images (or groups), or if the split was drawn, try another --split-seed.",
            )
        elif boxes:
            effect = "it cannot be learnt, and scores 0" if split == "train" else "AP leaves it out"
            for name in dataset.classes:
                if name not in boxes:
                    yield Problem(Kind.class_missing, split, f"{name} has no box here: {effect}")
