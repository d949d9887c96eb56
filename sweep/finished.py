"""Opening a finished run from its folder alone."""

import json
from pathlib import Path
from typing import NamedTuple, cast

from blur.support.errors import InputError
from detector.data.coco_form import read_annotations
from detector.data.dataset import Dataset
from sweep.result import RESULT_FILE, Best, Result
from sweep.run_folder import RunFolder


class Finished(NamedTuple):
    folder: RunFolder
    result: Result
    best: Best
    dataset: Dataset


def open_finished(path: Path, images: Path | None = None) -> Finished:
    """`images` is where the dataset's folder is now, if it has moved."""
    folder = RunFolder(path.absolute())
    result = cast(Result, folder.read(RESULT_FILE))
    if not result.get("best"):
        raise InputError(
            f"The sweep in {path} named no winner. Run its command again to finish it."
        )
    assert result["best"]
    try:
        documents = {
            split: json.loads((path / "annotations" / f"{split}.json").read_bytes())
            for split in result["dataset"]["split_fingerprints"]
        }
        dataset = read_annotations(documents, images or Path(result["dataset"]["root"]))
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise InputError(
            f"{path / 'annotations'} is damaged or incomplete. The sweep's command writes it again."
        ) from error
    return Finished(folder, result, result["best"], dataset)
