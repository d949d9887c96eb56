"""`python -m sweep.export RUN --to DIR`"""

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from blur.support.command import Command
from blur.support.console import counted, say
from blur.support.errors import InputError
from blur.support.spreadsheet import csv_rows, path_cell
from blur.support.values import check_value

Format = Literal["coco", "yolo"]
Cut = float | Literal["winner"] | None


def export_dataset(
    run: str | Path,
    to: str | Path,
    *,
    format: Format = "coco",
    images: str | Path | None = None,
    bt: Cut = None,
) -> None:
    """Write the training frames that the advice keeps, and the other splits whole."""
    from detector.data.readers import dataset_folder
    from detector.data.writers import write_coco, write_yolo
    from sweep.folder.claims import read_marker
    from sweep.outputs.finished import open_finished

    check_value("format", format, Format)
    check_value("bt", bt, Cut)
    if isinstance(bt, int | float) and not 0 <= bt < math.inf:
        raise InputError(f"--bt {bt} is no blur score. Give 0 or more, or `winner`.")
    finished = open_finished(Path(run), Path(images) if images else None)
    dataset, marker, to = finished.dataset, read_marker(finished.folder), Path(to).resolve()
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} is not empty, and nothing is overwritten. Give --to a new folder.")
    labels = dataset_folder(Path(marker.data)) if marker else dataset.root
    if any(to.is_relative_to(folder.resolve()) for folder in (dataset.root, labels)):
        raise InputError(f"{to} is inside the dataset, which is never changed. Give another --to.")
    assert finished.result.advice
    if bt is None:
        bt, why = finished.result.advice.bt, "as the sweep advises (--bt overrides that)"
    elif isinstance(bt, str):
        bt, why = finished.best.bt, "which is the winner's"
    else:
        why = "as --bt asks"
    names, train = finished.kept_at(bt), dataset.splits["train"]
    kept = tuple(frame for frame in train if frame.name in names)

    to.mkdir(parents=True, exist_ok=True)
    # Built aside, so that a failure leaves nothing that could pass for a whole dataset.
    with tempfile.TemporaryDirectory(dir=to, prefix=".partial-") as scratch:
        write = write_coco if format == "coco" else write_yolo
        write(replace(dataset, splits={**dataset.splits, "train": kept}), Path(scratch))
        with (
            Path(scratch, "dropped.csv").open("wb") as file,
            csv_rows(file, ["image", "score"]) as row,
        ):
            for frame in train:
                if frame.name not in names:
                    row([path_cell(frame.name), frame.score])
        for path in Path(scratch).iterdir():
            path.rename(to / path.name)
    synthetic, dropped = " (synthetic data)" if dataset.synthetic else "", len(train) - len(kept)
    outcome = f"drops the {dropped:,} in dropped.csv" if dropped else "drops none"
    say(
        f"Wrote {to}{synthetic} at BT={bt:.10g}, {why}. "
        f"It keeps {counted(len(kept), 'training image')}, and {outcome}."
    )
    frames = (frame for frames in dataset.splits.values() for frame in frames)
    if format == "yolo" and any(box.crowd for frame in frames for box in frame.boxes):
        say("YOLO cannot mark crowd boxes, so they are left out.")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Write the dataset as the sweep's advice filters it."""

    run: Positional[Path]
    """A finished run's folder."""
    to: Path
    """A new or empty folder."""
    format: Format = "coco"
    """The format of the labels."""
    bt: Annotated[Cut, arg(metavar="N|winner")] = None
    """Drop the training frames below this score, or the winner's, whatever the advice."""
    images: Path | None = None
    """Where the dataset's folder is now, if it has moved."""


def _export(options: Options) -> None:
    export_dataset(
        options.run, options.to, format=options.format, images=options.images, bt=options.bt
    )


main = Command(Options, _export, "python -m sweep.export")
if __name__ == "__main__":
    raise SystemExit(main())
