"""The tables of `predict`. Each is written whole from the journal, so none is ever half there."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from blur.support.ledger import Ledger
from blur.support.spreadsheet import csv_rows, path_cell, text_cell
from blur.tree import is_video
from detector.serve.episodes import Episodes, iso
from detector.serve.recording import Recording, Row

# In the order in which they move in: a frame's row comes after its detections.
TABLES = ("detections.json", "unreadable.csv", "episodes.csv", "frames.csv")
_COLUMNS = ["image", "blur_score", "blurry", "present", "seconds", "time"]
_EPISODE_COLUMNS = ["source", "start", "end", "duration", "frames", "classes"]
_FLAG = {True: "true", False: "false", None: ""}


def write_tables(out: Ledger, recording: Recording, episodes: Episodes) -> Counter[str]:
    """It fills `episodes` on the way. Returns counts for the summary."""
    out.claim(TABLES, "--out")
    tally, config = Counter[str](), recording.config
    classes = [
        f"{name} (count)" if name in _COLUMNS else text_cell(name) for name in config.classes
    ]
    with ExitStack() as stack:
        frames, listed, unreadable, detections = (
            stack.enter_context(out.file(n)) for n in TABLES[::-1]
        )
        add_frame = stack.enter_context(csv_rows(frames, _COLUMNS + classes))
        add_unreadable = stack.enter_context(csv_rows(unreadable, ["image", "cause"]))
        add_episode = stack.enter_context(csv_rows(listed, _EPISODE_COLUMNS))
        separator = b"[\n"
        for name, cause, rows in recording.files():
            for row in rows:
                tally.update(_counts(row))
                add_frame(_cells(row, config.classes))
                episodes.add(row)
                if lines := ",\n".join(_detection_lines(row, tally["frames"], recording)):
                    detections.write(separator + lines.encode())
                    separator = b",\n"
            if cause:
                add_unreadable([path_cell(name), cause])
                tally.update(frames=1, unreadable=1)
        detections.write(b"\n]\n" if separator == b",\n" else b"[]\n")
        for track, span in episodes:
            (file, *others), seen = span.files, [name for name, _ in span.classes.most_common()]
            source = file if is_video(file) and not others else track.name
            length = f"{round(span.end - span.start, 3):.10g}"
            moments = track.moment(span.start), track.moment(span.end), length
            add_episode([path_cell(source), *moments, span.frames, text_cell(";".join(seen))])
            tally["episodes"] += 1
    return tally


def _cells(row: Row, classes: Sequence[str]) -> list[object]:
    prediction, time, counts = row.prediction, row.record.time, row.prediction.counts
    flags = _FLAG[prediction.blurry], _FLAG[prediction.present]
    cells = ("" if prediction.present is None else counts[name] for name in classes)
    when = row.record.seconds, time and iso(time)
    return [path_cell(row.name), prediction.blur_score, *flags, *when, *cells]


def _detection_lines(row: Row, image_id: int, recording: Recording) -> Iterator[str]:
    """By hand, since a day has millions of them."""
    ids, name = recording.config.category_ids, json.dumps(row.name)
    for class_name, score, bbox in row.prediction.detections or ():
        yield (
            f'{{"image_id": {image_id}, "category_id": {ids[class_name]}, "bbox": {[*bbox]}, '
            f'"score": {score}, "file_name": {name}}}'
        )


def _counts(row: Row) -> dict[str, int]:
    prediction = row.prediction
    return {
        "frames": 1,
        "present": bool(prediction.present),
        "blurry": prediction.blurry,
        "skipped": prediction.present is None,
        "enlarged": prediction.score_scale > 1,
        "shrunk": prediction.score_scale < 1,
    }
