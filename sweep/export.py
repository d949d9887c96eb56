"""`python -m sweep.export RUN --to DIR`"""

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from blur.support.command import run_command, say
from blur.support.errors import InputError
from blur.support.spreadsheet import csv_file, path_cell
from blur.support.table import counted

Format = Literal["coco", "yolo"]


def export_dataset(
    run: str | Path, to: str | Path, *, format: Format = "coco", images: str | Path | None = None
) -> None:
    """Write the winner's training subset, with validation and test whole, to a new folder."""
    from detector.data.writers import write_coco, write_yolo
    from sweep.finished import open_finished

    _, _, best, dataset = open_finished(Path(run), Path(images) if images else None)
    to = Path(os.path.realpath(to))
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} is not empty, and nothing is overwritten. Give --to a new folder.")
    if to.is_relative_to(dataset.root.resolve()):
        raise InputError(f"{to} is inside the dataset, which is never changed. Give another --to.")
    train = dataset.splits["train"]
    kept = tuple(frame for frame in train if frame.score >= best["bt"])
    dropped = [frame for frame in train if frame.score < best["bt"]]

    to.mkdir(parents=True, exist_ok=True)
    # Built aside, so that a failure leaves nothing that could pass for a whole dataset.
    with tempfile.TemporaryDirectory(dir=to, prefix=".partial-") as scratch:
        write = write_coco if format == "coco" else write_yolo
        write(replace(dataset, splits={**dataset.splits, "train": kept}), Path(scratch))
        with csv_file(Path(scratch, "dropped.csv"), ["image", "score"]) as write_row:
            for frame in dropped:
                write_row([path_cell(frame.name), frame.score])
        for path in Path(scratch).iterdir():
            path.rename(to / path.name)
    crowd = sum(box.crowd for frames in dataset.splits.values() for f in frames for box in f.boxes)
    say(
        f"Wrote {to}{' (synthetic data)' * dataset.synthetic}: BT={best['bt']} keeps "
        f"{counted(len(kept), 'training image')}, and drops the {len(dropped):,} in dropped.csv."
        + " YOLO cannot mark crowd boxes, so they are left out."
        * (format == "yolo" and crowd > 0)
    )


@dataclass(frozen=True, kw_only=True)
class Options:
    """Write the dataset as the winning threshold filters it."""

    run: Positional[Path]
    """A finished run's folder."""
    to: Path
    """A new or empty folder."""
    format: Format = "coco"
    """The format of the labels."""
    images: Path | None = None
    """Where the dataset's folder is now, if it has moved."""


def _export(options: Options) -> int:
    export_dataset(options.run, options.to, format=options.format, images=options.images)
    return 0


def main(argv: Sequence[str] | None = None, prog: str = "python -m sweep.export") -> int:
    return run_command(Options, _export, argv, prog)


if __name__ == "__main__":
    sys.exit(main())
