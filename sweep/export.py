"""`python -m sweep.export RUN --to DIR`"""

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import Positional, arg

from blur.support.command import Command
from blur.support.console import counted, say
from blur.support.errors import InputError
from blur.support.spreadsheet import csv_rows, path_cell
from blur.support.values import check_value

if TYPE_CHECKING:
    from sweep.outputs.finished import Finished
    from sweep.plan import Identity

Format = Literal["coco", "yolo"]
Cut = float | Literal["winner"] | None
_HOW = {
    "whole": "with no cut",
    "augmented": "for a trainer that adds motion blur at random",
    "restored": "with the restored frames",
}


def export_dataset(
    run: str | Path,
    to: str | Path,
    *,
    format: Format = "coco",
    images: str | Path | None = None,
    bt: Cut = None,
    measure: str | None = None,
) -> None:
    """Write the training frames that the advice keeps, and the other splits whole."""
    from detector.data.readers import dataset_folder
    from detector.data.writers import write_coco, write_yolo
    from sweep.folder.claims import read_marker
    from sweep.outputs.finished import open_finished

    check_value("format", format, Format)
    check_value("bt", bt, Cut)
    if isinstance(bt, int | float) and not math.isfinite(bt):
        raise InputError(f"--bt {bt} is no score. Give a number, or `winner`.")
    finished = open_finished(Path(run), Path(images) if images else None)
    arm, why = _chosen(finished, bt, measure)
    dataset = finished.dataset_of(arm.kind)
    marker, to = read_marker(finished.folder), Path(to).resolve()
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} is not empty, and nothing is overwritten. Give --to a new folder.")
    labels = dataset_folder(Path(marker.data)) if marker else dataset.root
    if any(
        to.is_relative_to(folder.resolve())
        for folder in (finished.dataset.root, dataset.root, labels)
    ):
        raise InputError(f"{to} is inside the dataset, which is never changed. Give another --to.")
    train = dataset.splits["train"]
    names = {f.name for f in train} if arm.is_remedy else finished.kept_at(arm.measure, arm.bt)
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
                    row([path_cell(frame.name), finished.scored[arm.measure].by_name[frame.name]])
        for path in Path(scratch).iterdir():
            path.rename(to / path.name)
    synthetic, dropped = " (synthetic data)" if dataset.synthetic else "", len(train) - len(kept)
    outcome = f"drops the {dropped:,} in dropped.csv" if dropped else "drops none"
    how = _HOW.get(arm.kind) or f"at {arm.label}"
    say(
        f"Wrote {to}{synthetic} {how}, {why}. "
        f"It keeps {counted(len(kept), 'training image')}, and {outcome}."
    )
    frames = (frame for frames in dataset.splits.values() for frame in frames)
    if format == "yolo" and any(box.crowd for frame in frames for box in frame.boxes):
        say("YOLO cannot mark crowd boxes, so they are left out.")


def _chosen(finished: "Finished", bt: Cut, measure: str | None) -> tuple["Identity", str]:
    """The arm to write, and why in words."""
    from sweep.plan import Identity

    advice, verdict = finished.result.advice, finished.result.verdict
    assert advice and verdict
    if measure and (measure not in finished.scored or bt in (None, "winner")):
        raise InputError(f"--measure goes with --bt N, and is one of {', '.join(finished.scored)}.")
    if isinstance(bt, str):
        return finished.best.identity, "which is the winner's"
    if bt is not None:
        threshold = int(bt) if bt == int(bt) else bt
        return Identity("filtered", measure or advice.measure, threshold), "as --bt asks"
    is_proven = verdict.finding == "helps" and verdict.leader
    arm = is_proven or Identity("whole", advice.measure, 0)
    return arm, "as the sweep advises (--bt overrides that)"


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
    measure: str | None = None
    """Which of the sweep's measures --bt N is of. Default: that of the advice."""
    images: Path | None = None
    """Where the dataset's folder is now, if it has moved."""


def _export(options: Options) -> None:
    export_dataset(
        options.run,
        options.to,
        format=options.format,
        images=options.images,
        bt=options.bt,
        measure=options.measure,
    )


main = Command(Options, _export, "python -m sweep.export")
if __name__ == "__main__":
    raise SystemExit(main())
