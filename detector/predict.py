"""`python -m detector.predict MODEL PATH --out DIR`"""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from blur.support.command import Command
from blur.support.console import counted, echo, progress
from blur.support.errors import InputError, WorkError
from blur.support.files import digest_of, fingerprint
from blur.support.ledger import Ledger
from blur.support.run_folders import WEIGHTS_FILE, model_in
from blur.support.stored import reading
from blur.support.values import flag
from blur.tree import find_images, is_image, is_video, walk
from detector.metrics.presence import explain_confidence
from detector.recipe import Device
from detector.serve.episodes import Episodes
from detector.serve.journal import open_journal
from detector.serve.model_folder import ModelConfig, read_config
from detector.serve.recording import Recording
from detector.serve.tables import TABLES, write_tables
from detector.serve.timeline import TIMELINE, render_timeline

_PICTURES = "pictures"
# The tables are rewritten whenever the run is this much longer, so their cost stays linear.
_GROWTH_BETWEEN_TABLES = 1.25


@dataclass(frozen=True, kw_only=True)
class Options:
    """Detect in frames and videos, and list when any of the classes was in view."""

    model: Positional[Path]
    """A run's `model` folder."""
    path: Positional[Path]
    """An image, a video, or a folder tree of them."""
    out: Path
    """The folder for the tables and the timeline. The same command goes on where it stopped."""
    every: float = 1.0
    """Look at one frame of a video in so many seconds. 0 looks at all."""
    gap: float = 120.0
    """An episode goes on over a gap of up to so many seconds."""
    shortest: float = 1.0
    """An episode lasts so many seconds at least. With 0, a lone frame is one."""
    confidence: float | None = None
    """The score from which a detection counts. Default: those that were best on validation."""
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

    def check(self) -> None:
        for name in ("every", "gap", "shortest"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise InputError(f"{flag(name)} {value} is no time. Give 0 or more seconds.")
        if self.batch_size < 1:
            raise InputError(f"--batch-size {self.batch_size} is too small. Give 1 or more.")


def _predict(options: Options) -> None:
    options.check()
    out, pictures = Ledger(options.out), options.out / _PICTURES
    out.claim((*TABLES, TIMELINE), "--out")
    if options.draw and pictures.exists():
        out.claim((f"{_PICTURES}/{name}" for name in walk(pictures) if is_image(name)), "--out")
    folder, names = find_images(options.path, skip=pictures if options.draw else None, videos=True)
    config = read_config(model_in(options.model), options.blur_threshold, options.confidence)
    with open_journal(options.out, folder, _settings(options, config)) as journal:
        recording = Recording(folder, names, options.every, journal, config)

        def publish() -> tuple[Counter[str], Episodes]:
            journal.commit()
            episodes = Episodes(options.gap, options.shortest)
            return write_tables(out, recording, episodes), episodes

        try:
            _detect_what_is_left(recording, options, publish)
        except KeyboardInterrupt:
            publish()
            echo(f"What is done is kept in {options.out}. To go on, run the same command again.")
            raise
        tally, episodes = publish()
        with out.file(TIMELINE) as file:
            file.write(render_timeline(recording, episodes).encode())
        if options.draw:
            _draw(recording, out)
    if tally["unreadable"] == tally["frames"]:
        raise InputError(f"nothing in {options.path} could be read.")
    for sentence in (*_summary(tally, episodes, config, options), *_passed_over(options, out)):
        echo(sentence)


def _settings(options: Options, config: ModelConfig) -> object:
    """All that sways a frame's score or its detections."""
    weights = model_in(options.model) / WEIGHTS_FILE
    with reading(weights, "Copy it again."):
        model = [digest_of(weights.read_bytes()), vars(config.architecture), config.classes]
    scoring = [config.measure, config.size_for_scoring(1), config.longer_sides, config.most_boxes]
    return [model, scoring, options.every, options.skip_blurry and config.blur_threshold]


def _detect_what_is_left(
    recording: Recording, options: Options, publish: Callable[[], object]
) -> None:
    def left() -> Iterator[str]:
        """A file that could not be read gets another try."""
        journal = recording.journal
        return (name for name in recording.names() if journal.cause(journal.key_of(name)) != "")

    if not (count := sum(1 for _ in left())):
        return
    from detector.model.devices import is_out_of_memory  # with torch, which is slow to load
    from detector.serve.detector import Detector
    from detector.serve.scanning import scan

    due = 1.0

    def on_progress(done: float) -> None:
        nonlocal due
        show(done)
        if time.monotonic() - began > due:
            publish()
            due = 1 + _GROWTH_BETWEEN_TABLES * (time.monotonic() - began)

    try:
        threshold = options.blur_threshold
        detector = Detector(options.model, device=options.device, blur_threshold=threshold)
        began = time.monotonic()
        with progress("Detecting in files", count) as show:
            scan(
                recording,
                left(),
                detector,
                skip_blurry=options.skip_blurry,
                batch_size=options.batch_size,
                on_progress=on_progress,
            )
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise WorkError(
            "Out of memory. Lower --batch-size, or if the GPU is full, use --device cpu."
        ) from error


def _draw(recording: Recording, out: Ledger) -> None:
    """One frame at a time, and only those whose picture is missing or shows other boxes."""
    from detector.serve.drawing import draw

    journal, classes = recording.journal, recording.config.classes
    with progress("Drawing files", sum(1 for _ in recording.names())) as show:
        for done, (file, _, rows) in enumerate(recording.files()):
            due = {}
            for row in (row for row in rows if row.prediction.confident is not None):
                name = f"{_PICTURES}/{row.name.removesuffix('.jpg')}.jpg"
                content = fingerprint([journal.key_of(file), row.prediction.confident])
                if journal.drawn(name) != content or not (out.folder / name).exists():
                    due[row.record.number] = name, content, row.prediction.confident or []
            for number, pixels in recording.pixels(file, due):
                name, content, boxes = due[number]
                with out.file(name, durable=False) as picture:
                    picture.write(draw(pixels, boxes, classes))
                journal.note_drawn(name, content)
                show(done)


def _summary(
    tally: Counter[str], episodes: Episodes, config: ModelConfig, options: Options
) -> Iterator[str]:
    synthetic = " The model was trained on synthetic data." if config.synthetic else ""
    counts = ", ".join(
        f"{tally[kind]:,} {kind}" for kind in ("present", "blurry", "skipped", "unreadable")
    )
    frames = counted(tally["frames"], "frame")
    yield f"{frames}: {counts}. See {options.out / 'frames.csv'}.{synthetic}"
    yield f"{counted(tally['episodes'], 'episode')}. See {options.out / TIMELINE}."
    if episodes.timeless:
        yield f"No time is known for {counted(episodes.timeless, 'frame')}, so no episode has them."
    if options.confidence is None:
        yield explain_confidence(config.confidence, config.count_confidence, config.empty_frames)
    if bt := config.blur_threshold:
        source = "the model's threshold" if options.blur_threshold is None else "as you asked"
        yield f"A frame counts as blurry below a {config.measure} score of {bt:.10g}, {source}."
    elif options.blur_threshold is None:
        yield (
            "No frame counts as blurry, since the sweep advised no cut that can be made on new "
            "frames. --blur-threshold sets one."
        )
    if resized := tally["shrunk"] + tally["enlarged"]:
        yield f"Before scoring, {counted(resized, 'frame')} had to be resized to the training size."
    if tally["enlarged"]:
        yield f"Of those, {tally['enlarged']:,} had to be enlarged, and so may all look blurry."
    if config.restored:
        yield "This model expects restored frames: put yours through the same tool first."


def _passed_over(options: Options, out: Ledger) -> Iterator[str]:
    ours = {os.path.relpath(out.folder / name, options.path) for name in out.names}
    files = walk(options.path) if options.path.is_dir() else ()
    others = (name for name in files if not (is_image(name) or is_video(name) or name in ours))
    if suffixes := Counter(Path(name).suffix or "none" for name in others):
        kinds = ", ".join(suffix for suffix, _ in suffixes.most_common(8))
        files_passed = counted(suffixes.total(), "file")
        yield f"Passed over {files_passed} of no known image or video kind: {kinds}."


main = Command(Options, _predict, "python -m detector.predict")
if __name__ == "__main__":
    raise SystemExit(main())
