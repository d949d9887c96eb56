"""`python -m detector.check PATH`"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from blur.support.command import Command
from blur.support.console import echo, printable
from blur.support.ledger import Ledger
from detector.data.coco_form import annotation_files
from detector.data.dataset import SPLITS, count_boxes
from detector.data.loading import Checked, DataOptions, check_dataset
from detector.data.problems import DatasetError


@dataclass(frozen=True, kw_only=True)
class Options:
    """Show what is read from a dataset, and what is wrong with it."""

    path: Positional[Path]
    """The folder, COCO file or YOLO YAML file that a labelling tool exported."""
    json: bool = False
    """Print JSON, with every problem, in place of the tables."""
    to_coco: Path | None = None
    """Write the dataset as it was read to train.json, val.json and test.json in this folder."""
    dataset: DataOptions = field(default_factory=DataOptions)


def as_json(checked: Checked) -> dict[str, Any]:
    splits = checked.dataset.splits
    return {
        "format": checked.format,
        "splits": {
            split: {"images": len(frames), "boxes": count_boxes(frames).total()}
            for split, frames in splits.items()
        },
        "units": {split: len({f.unit_name for f in frames}) for split, frames in splits.items()},
        "videos": {
            split: len({f.video for f in frames} - {None}) for split, frames in splits.items()
        },
        "drawn": checked.drawn,
        "classes": checked.dataset.classes,
        "problems": [problem.as_json() for problem in checked.problems],
    }


def _check(options: Options) -> None:
    try:
        checked = check_dataset(options.path, options.dataset)
    except DatasetError as error:
        if options.json:
            print(
                json.dumps(
                    {
                        "splits": {},
                        "drawn": [],
                        "classes": [],
                        "problems": [error.problem.as_json()],
                    }
                )
            )
        raise
    print(json.dumps(as_json(checked), indent=2) if options.json else printable(checked.summary()))
    checked.usable()
    if options.to_coco:
        _write_coco(checked, options.to_coco)


def _write_coco(checked: Checked, folder: Path) -> None:
    checked.refuse_inside(folder, "--to-coco")
    files, names = annotation_files(checked.dataset), [f"{split}.json" for split in SPLITS]
    out = Ledger(folder)
    out.claim(names, "--to-coco")
    for name in names:
        if name in files:
            with out.file(name) as file:
                file.write(files[name])
        else:
            (folder / name).unlink(missing_ok=True)
    echo(f"Wrote {', '.join(files)} to {folder}.")


main = Command(Options, _check, "python -m detector.check")
if __name__ == "__main__":
    raise SystemExit(main())
