"""`python -m detector.predict MODEL PATH --out DIR`"""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, repeat, tee
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal

from tyro.conf import Positional

from blur.support.command import Command
from blur.support.console import counted, progress, say
from blur.support.errors import WorkError
from blur.support.ledger import Ledger
from blur.support.spreadsheet import csv_rows, path_cell, text_cell
from blur.tree import find_images, is_image, walk

if TYPE_CHECKING:
    from detector.serve.detector import Detector, Prediction

_COLUMNS = ["image", "blur_score", "blurry", "present"]
_TABLES = {
    "frames.csv": ",".join(_COLUMNS).encode(),
    "unreadable.csv": b"image,cause",
    "detections.json": b"[",
}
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
    """Do not look at frames that score below the blur threshold, as the paper does."""
    blur_threshold: float | None = None
    """Frames below this score are blurry. Default: the sweep's advice, which is 0 to keep all."""
    draw: bool = False
    """Also save each frame, with its boxes drawn, under `pictures`."""
    batch_size: int = 8
    """Frames that go through the model at once."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` uses a GPU if there is one."""


def _predict(options: Options) -> None:
    out, pictures = Ledger(options.out), options.out / "pictures"
    out.adopt(_TABLES)
    out.claim(_TABLES, "--out")
    if options.draw and pictures.exists():
        out.claim((f"pictures/{name}" for name in walk(pictures) if is_image(name)), "--out")
    folder, names = find_images(options.path, skip=pictures if options.draw else None)
    from torch import OutOfMemoryError

    from detector.serve.detector import Detector

    try:
        detector = Detector(
            options.model, device=options.device, blur_threshold=options.blur_threshold
        )
        tally = _write_predictions(detector, folder, names, out, options)
    except OutOfMemoryError as error:
        raise WorkError("The GPU is full. Lower --batch-size, or use --device cpu.") from error
    synthetic = " The model was trained on synthetic data." if detector.config.synthetic else ""
    counts = ", ".join(
        f"{tally[kind]:,} {kind}" for kind in ("present", "blurry", "skipped", "unreadable")
    )
    frames = counted(tally["frames"], "frame")
    say(f"{frames}: {counts}. See {options.out / 'frames.csv'}.{synthetic}")
    if bt := detector.config.blur_threshold:
        source = "the model's threshold" if options.blur_threshold is None else "as you asked"
        measure = detector.config.measure
        say(f"A frame counts as blurry below a {measure} score of {bt:.10g}, {source}.")
    elif options.blur_threshold is None:
        say(
            "No frame counts as blurry, since the sweep advised no cut that can be made on new "
            "frames. --blur-threshold sets one."
        )
    if detector.config.restored:
        say("This model expects restored frames: put yours through the same tool first.")


def _write_predictions(
    detector: "Detector",
    folder: Path,
    names: Callable[[], Iterator[str]],
    out: Ledger,
    options: Options,
) -> Counter[str]:
    from blur.images import UnreadableImage, decode, read_bytes
    from detector.serve.drawing import draw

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
        files = [stack.enter_context(out.file(name)) for name in _TABLES]
        frames = stack.enter_context(csv_rows(files[0], _COLUMNS + class_columns))
        unreadable = stack.enter_context(csv_rows(files[1], ["image", "cause"]))
        detections = stack.enter_context(_json_list(files[2]))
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
            tally["skipped"] += outcome.present is None
            for detection in outcome.detections or ():
                detections({**detection.as_coco(number, config.category_ids), "file_name": name})
            if options.draw and outcome.confident is not None:
                pixels = decode(read_bytes(folder / name)).pixels
                with out.file(f"pictures/{name.removesuffix('.jpg')}.jpg", durable=False) as file:
                    file.write(draw(pixels, outcome.confident, config.classes))
    return tally


def _row(name: str, prediction: "Prediction", classes: Sequence[str]) -> list[object]:
    flags = _FLAG[prediction.blurry], _FLAG[prediction.present]
    counts = prediction.counts
    cells = ("" if prediction.present is None else counts[name] for name in classes)
    return [path_cell(name), prediction.blur_score, *flags, *cells]


@contextmanager
def _json_list(file: IO[bytes]) -> Iterator[Callable[[object], object]]:
    separators = chain([b"\n"], repeat(b",\n"))
    file.write(b"[")
    yield lambda item: file.write(next(separators) + json.dumps(item).encode())
    file.write(b"\n]\n")


main = Command(Options, _predict, "python -m detector.predict")
if __name__ == "__main__":
    raise SystemExit(main())
