"""`python -m sweep.export RUN --to DIR`"""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import Positional, arg

from blur.support.command import Command
from blur.support.console import counted, echo
from blur.support.errors import InputError
from blur.support.spreadsheet import csv_rows, path_cell
from blur.support.values import check_value

if TYPE_CHECKING:
    from detector.data.writers.originals import Originals
    from sweep.outputs.finished import Finished
    from sweep.plan import Identity

Format = Literal["coco", "yolo", "voc"]
Cut = float | Literal["winner"] | None
_STAGING, _MOVING = ".blursweep-partial", ".blursweep-moving"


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
    from detector.data.writers import write_dataset
    from sweep.folder.claims import read_marker
    from sweep.outputs.finished import open_finished
    from sweep.remedies import REMEDIES

    check_value("format", format, Format)
    check_value("bt", bt, Cut)
    if isinstance(bt, int | float) and not math.isfinite(bt):
        raise InputError(f"--bt {bt} is no score. Give a number, or `winner`.")
    finished = open_finished(Path(run), Path(images) if images else None)
    arm, why = _chosen(finished, bt, measure)
    dataset = finished.dataset_of(arm.kind)
    marker, to = read_marker(finished.folder), Path(to).resolve()
    source = finished.result.dataset.reading.path or (marker and marker.data)
    labels = dataset_folder(Path(source)) if source else dataset.root
    if any(
        to.is_relative_to(folder.resolve())
        for folder in (finished.dataset.root, dataset.root, labels)
    ):
        raise InputError(f"{to} is inside the dataset, which is never changed. Give another --to.")
    train = dataset.splits["train"]
    names = {f.name for f in train} if arm.is_remedy else finished.kept_at(arm.measure, arm.bt)
    kept = tuple(frame for frame in train if frame.name in names)

    exported = replace(dataset, splits={**dataset.splits, "train": kept})
    with _staged(to) as staging:
        originals = _originals(finished, Path(source), arm.kind) if source else None
        notes = write_dataset(exported, staging, format, originals)
        with (
            (staging / "dropped.csv").open("wb") as file,
            csv_rows(file, ["image", "score"]) as row,
        ):
            for frame in (frame for frame in train if frame.name not in names):
                row([path_cell(frame.name), finished.scored[arm.measure].by_name[frame.name]])
    synthetic, dropped = " (synthetic data)" if dataset.synthetic else "", len(train) - len(kept)
    outcome = f"drops the {dropped:,} in dropped.csv" if dropped else "drops none"
    how = "with no cut" if arm.kind == "whole" else f"at {arm.label}"
    how = f"for training {REMEDIES[arm.kind].trained}" if arm.kind in REMEDIES else how
    echo(
        f"Wrote {to}{synthetic} {how}, {why}. "
        f"It keeps {counted(len(kept), 'training image')}, and {outcome}."
    )
    if not originals:
        notes.append("The original labels cannot be used, so only their boxes are written.")
    elif others := len({entry.name for entry in originals.listing.entries}) - len(
        originals.entries
    ):
        notes.append(
            f"The sweep did not use {counted(others, 'labelled image')}, such as copies or gaps "
            "between splits, and so they are not written. `blursweep check` lists them."
        )
    for note in notes:
        echo(note)


@contextmanager
def _staged(to: Path) -> Iterator[Path]:
    """A hidden folder whose content moves into `to` once whole. A killed export's is cleared."""
    staging, moving = to / _STAGING, to / _MOVING
    moved = moving.read_text().split() if moving.is_file() else []
    present = list(to.iterdir()) if to.is_dir() else []
    if to.is_file() or {path.name for path in present} - {_STAGING, _MOVING, *moved}:
        raise InputError(f"{to} is not empty, and nothing is overwritten. Give --to a new folder.")
    for path in sorted(present, key=lambda path: path == moving):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    staging.mkdir(parents=True)
    try:
        yield staging
        moving.write_text(" ".join(path.name for path in staging.iterdir()))
        for path in list(staging.iterdir()):
            path.rename(to / path.name)
    finally:
        shutil.rmtree(staging)
    moving.unlink()


def _originals(finished: "Finished", source: Path, kind: str) -> "Originals | None":
    """From where the dataset is now, or else from where the sweep found it."""
    from detector.data.writers.originals import read_originals

    summary, dataset = finished.result.dataset, finished.dataset
    if kind in finished.remedy_frames and "turned_boxes" in summary.problem_counts:
        return None  # they fit the frames as the camera stored them
    was = Path(summary.root)
    moved = dataset.root / source.relative_to(was) if source.is_relative_to(was) else source
    for path, root in dict.fromkeys([(moved, dataset.root), (source, was)]):
        with suppress(InputError):
            found = replace(dataset, root=root.absolute())
            if originals := read_originals(
                found, path, summary.reading.merge, summary.reading.drop
            ):
                return originals
    return None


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
    """The format of the labels. In the one that was read, each label stays as it was."""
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
