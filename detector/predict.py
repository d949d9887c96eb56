"""`python -m detector.predict MODEL PATH --out DIR`"""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tyro.conf import Positional

from blur.support.command import run_command, say
from blur.support.console import progress
from blur.support.errors import InputError, WorkError
from blur.support.files import atomic_file
from blur.support.memory import large_import
from blur.support.spreadsheet import csv_file, path_cell, text_cell
from blur.support.table import counted
from blur.tree import find_images

if TYPE_CHECKING:
    from detector.serve.detector import Detector, Prediction

_COLUMNS = ["image", "blur_score", "blurry", "present"]
_FLAG = {True: "true", False: "false", None: ""}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Detect in a folder of frames, and say which of them hold any of the classes."""

    model: Positional[Path]
    """A run's `model` folder."""
    path: Positional[Path]
    """An image, or a folder tree of images."""
    out: Path
    """The folder for frames.csv, detections.json and unreadable.csv."""
    skip_blurry: bool = False
    """Do not look at frames that score below the winning blur threshold, as the paper does."""
    draw: bool = False
    """Also save each frame, with its boxes drawn, under `pictures`."""
    batch_size: int = 8
    """Frames that go through the model at once."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` uses a GPU if there is one."""


def _predict(options: Options) -> int:
    if options.batch_size < 1:
        raise InputError(f"--batch-size {options.batch_size} is too small. Give 1 or more.")
    pictures = options.out / "pictures"
    folder, names = find_images(options.path, skip=pictures)
    with large_import():
        from torch import OutOfMemoryError

        from detector.serve.detector import Detector

    try:
        detector = Detector(options.model, device=options.device)
        tally = _write_predictions(detector, folder, names, options)
    except OutOfMemoryError as error:
        raise WorkError("The GPU is full. Lower --batch-size, or use --device cpu.") from error
    synthetic = " The model was trained on synthetic data." * detector.config.synthetic
    say(
        f"{counted(tally['frames'], 'frame')}: {tally['present']:,} present, {tally['blurry']:,} "
        f"blurry, {tally['unreadable']:,} unreadable. See {options.out / 'frames.csv'}.{synthetic}"
    )
    return 0


def _write_predictions(
    detector: "Detector", folder: Path, names: Callable[[], Iterator[str]], options: Options
) -> Counter[str]:
    from blur.images import UnreadableImage

    config, tally = detector.config, Counter[str]()
    to_read, to_write = tee(names())
    outcomes = detector.predict_each(
        (os.path.join(folder, name) for name in to_read),
        skip_blurry=options.skip_blurry,
        batch_size=options.batch_size,
    )
    class_columns = [
        f"{name} (count)" if name in _COLUMNS else text_cell(name) for name in config.classes
    ]
    with ExitStack() as stack:
        frames = stack.enter_context(csv_file(options.out / "frames.csv", _COLUMNS + class_columns))
        unreadable = stack.enter_context(
            csv_file(options.out / "unreadable.csv", ["image", "cause"])
        )
        detections = stack.enter_context(_json_list(options.out / "detections.json"))
        show = stack.enter_context(progress("Detecting", sum(1 for _ in names())))
        for number, (name, outcome) in enumerate(zip(to_write, outcomes, strict=True), 1):
            show(number)
            tally["frames"] += 1
            if isinstance(outcome, UnreadableImage):
                say(f"{name}: {outcome}")
                unreadable([path_cell(name), outcome])
                tally["unreadable"] += 1
                continue
            frames(_row(name, outcome, config.classes))
            tally.update(present=int(bool(outcome.present)), blurry=int(outcome.blurry))
            for detection in outcome.detections or ():
                detections(detection.as_coco(number, config.category_ids) | {"file_name": name})
            if options.draw and outcome.confident is not None:
                _save_picture(folder, name, outcome, config.classes, options.out / "pictures")
    return tally


def _row(name: str, prediction: "Prediction", classes: Sequence[str]) -> list[object]:
    flags = _FLAG[prediction.blurry], _FLAG[prediction.present]
    counts = prediction.counts
    cells = ("" if prediction.present is None else counts[name] for name in classes)
    return [path_cell(name), prediction.blur_score, *flags, *cells]


def _save_picture(
    folder: Path, name: str, prediction: "Prediction", classes: Sequence[str], pictures: Path
) -> None:
    from blur.images import decode, read_bytes
    from detector.serve.drawing import draw

    jpeg = draw(decode(read_bytes(folder / name)).pixels, prediction.confident or (), classes)
    with atomic_file(
        pictures / (name if name.endswith(".jpg") else f"{name}.jpg"), durable=False
    ) as file:
        file.write(jpeg)


@contextmanager
def _json_list(path: Path) -> Iterator[Callable[[object], object]]:
    with atomic_file(path) as file:
        file.write(b"[")
        yield lambda item: file.write(b",\n"[file.tell() == 1 :] + json.dumps(item).encode())
        file.write(b"\n]\n")


def main(argv: Sequence[str] | None = None, prog: str = "python -m detector.predict") -> int:
    return run_command(Options, _predict, argv, prog)


if __name__ == "__main__":
    sys.exit(main())
