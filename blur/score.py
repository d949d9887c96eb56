"""`python -m blur.score PATH`"""

import csv
import io
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from blur import index
from blur.measures import LAPLACIAN, Measure
from blur.support.command import Command
from blur.support.console import progress
from blur.support.errors import InputError
from blur.support.spreadsheet import path_cell
from blur.support.values import check_value
from blur.tree import find_images


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Scores by image name, and the cause for each file without one."""

    scores: dict[str, float]
    unreadable: dict[str, str]


def score_images(
    path: str | Path, *, measure: Measure = LAPLACIAN, score_size: int | None = None
) -> Scores:
    """Score an image, or every image under a folder. Names are relative to `path`, and sorted."""
    check_value("measure", measure, Measure)
    folder, list_names = find_images(Path(path))
    names = list(list_names())
    with progress("Scoring", len(names)) as show:
        files = [os.path.join(folder, name) for name in names]
        outcomes = index.measure(files, [measure], score_size=score_size, on_progress=show)
    result = Scores(scores={}, unreadable={})
    for name, outcome in zip(names, outcomes, strict=True):
        if isinstance(outcome, index.Measurement):
            result.scores[name] = outcome.of(measure)
        else:
            result.unreadable[name] = outcome.cause
    return result


@dataclass(frozen=True, kw_only=True)
class Options:
    """Print each image's score as CSV. A higher blur score is sharper."""

    path: Positional[Path]
    """An image, or a folder tree of images."""
    measure: Measure = LAPLACIAN
    """`motion` follows motion blur, and not light, noise or clutter. `brightness` is 0 to 255."""
    score_size: int | None = None
    """Score every image with its longer side scaled to this many pixels."""


def _print_scores(options: Options) -> None:
    result = score_images(options.path, measure=options.measure, score_size=options.score_size)
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["image", "score"])
    writer.writerows((path_cell(name), score) for name, score in result.scores.items())
    sys.stdout.buffer.write(os.fsencode(table.getvalue()))
    sys.stdout.flush()
    if causes := "".join(f"\n  {name}: {cause}" for name, cause in result.unreadable.items()):
        raise InputError(
            f"these files in {options.path} have no score. Replace or remove them.{causes}"
        )


main = Command(Options, _print_scores, "python -m blur.score")
if __name__ == "__main__":
    raise SystemExit(main())
