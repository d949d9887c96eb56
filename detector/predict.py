"""`python -m detector.predict MODEL PATH --out DIR`"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from blur.support.command import Command
from blur.support.console import counted, progress, say
from blur.support.errors import InputError, WorkError
from blur.support.ledger import Ledger
from blur.tree import find_images, is_image, is_video, walk
from detector.recipe import Device
from detector.serve.model_folder import ModelConfig
from detector.serve.tables import BEGINNINGS, Tables, open_tables

if TYPE_CHECKING:
    from detector.serve.detector import Detector
    from detector.serve.inputs import Image


@dataclass(frozen=True, kw_only=True)
class Options:
    """Detect in frames and videos, and say which frames hold any of the classes."""

    model: Positional[Path]
    """A run's `model` folder."""
    path: Positional[Path]
    """An image, a video, or a folder tree of them."""
    out: Path
    """The folder for frames.csv, detections.json and unreadable.csv."""
    every: float = 1.0
    """Look at one frame of a video in so many seconds. 0 looks at all."""
    confidence: float | None = None
    """The score from which a detection counts. Default: the one that was best on validation."""
    skip_blurry: bool = False
    """Do not look at frames that score below the blur threshold, as the paper does."""
    blur_threshold: float | None = None
    """Frames below this score are blurry. Default: the sweep's advice, which is 0 to keep all."""
    draw: bool = False
    """Also save each frame, with its boxes drawn, under `pictures`."""
    batch_size: int = 8
    """Frames that go through the model at once."""
    device: Device = "auto"
    """`auto` uses a GPU if there is one."""


def _predict(options: Options) -> None:
    if not 0 <= options.every < math.inf:
        raise InputError(f"--every {options.every} is no time. Give 0 or more seconds.")
    if options.batch_size < 1:  # here too, before an earlier run's files are replaced
        raise InputError(f"--batch-size {options.batch_size} is too small. Give 1 or more.")
    out, pictures = Ledger(options.out), options.out / "pictures"
    out.adopt(BEGINNINGS)
    out.claim(BEGINNINGS, "--out")
    if options.draw and pictures.exists():
        out.claim((f"pictures/{name}" for name in walk(pictures) if is_image(name)), "--out")
    folder, names = find_images(options.path, skip=pictures if options.draw else None, videos=True)
    from torch import OutOfMemoryError

    from detector.serve.detector import Detector

    try:
        detector = Detector(
            options.model,
            device=options.device,
            blur_threshold=options.blur_threshold,
            confidence=options.confidence,
        )
        with open_tables(out, detector.config) as tables:
            frames = _frames(folder, names, options.every, tables)
            _write_predictions(detector, frames, tables, out, options)
    except OutOfMemoryError as error:
        raise WorkError("The GPU is full. Lower --batch-size, or use --device cpu.") from error
    if tables.tally["unreadable"] == tables.tally["frames"]:
        raise InputError(f"nothing in {options.path} could be read.")
    for sentence in _summary(tables.tally, detector.config, options):
        say(sentence)


def _frames(
    folder: Path, names: Callable[[], Iterator[str]], every: float, tables: Tables
) -> Iterator[tuple[str, "Image"]]:
    from blur.images import UnreadableImage
    from blur.video import video_frames

    with progress("Detecting in files", sum(1 for _ in names())) as show:
        for done, name in enumerate(names()):
            show(done)
            if not is_video(name):
                yield name, folder / name
                continue
            try:
                for number, pixels in video_frames(folder / name, every):
                    show(done)
                    yield f"{name}#{number}", pixels
            except UnreadableImage as error:
                tables.add_unreadable(name, error)


def _write_predictions(
    detector: "Detector",
    frames: Iterator[tuple[str, "Image"]],
    tables: Tables,
    out: Ledger,
    options: Options,
) -> None:
    from blur.images import UnreadableImage
    from detector.serve.drawing import draw
    from detector.serve.inputs import pixels_of

    waiting: deque[tuple[str, Image]] = deque()

    def images() -> Iterator["Image"]:
        for name, image in frames:
            waiting.append((name, image if options.draw else b""))
            yield image

    for outcome in detector.predict_each(
        images(), channels="bgr", skip_blurry=options.skip_blurry, batch_size=options.batch_size
    ):
        name, image = waiting.popleft()
        if isinstance(outcome, UnreadableImage):
            tables.add_unreadable(name, outcome)
            continue
        tables.add(name, outcome)
        if options.draw and outcome.confident is not None:
            with out.file(f"pictures/{name.removesuffix('.jpg')}.jpg", durable=False) as file:
                file.write(
                    draw(pixels_of(image, "bgr"), outcome.confident, detector.config.classes)
                )


def _summary(tally: Counter[str], config: ModelConfig, options: Options) -> Iterator[str]:
    synthetic = " The model was trained on synthetic data." if config.synthetic else ""
    counts = ", ".join(
        f"{tally[kind]:,} {kind}" for kind in ("present", "blurry", "skipped", "unreadable")
    )
    frames = counted(tally["frames"], "frame")
    yield f"{frames}: {counts}. See {options.out / 'frames.csv'}.{synthetic}"
    if bt := config.blur_threshold:
        source = "the model's threshold" if options.blur_threshold is None else "as you asked"
        yield f"A frame counts as blurry below a {config.measure} score of {bt:.10g}, {source}."
    elif options.blur_threshold is None:
        yield (
            "No frame counts as blurry, since the sweep advised no cut that can be made on new "
            "frames. --blur-threshold sets one."
        )
    if resized := tally["shrunk"] + tally["enlarged"]:
        yield f"A score depends on size, so {counted(resized, 'frame')} had the sweep's for it."
    if tally["enlarged"]:
        yield f"Of those, {tally['enlarged']:,} had to be enlarged, and so may all look blurry."
    if config.restored:
        yield "This model expects restored frames: put yours through the same tool first."


main = Command(Options, _predict, "python -m detector.predict")
if __name__ == "__main__":
    raise SystemExit(main())
