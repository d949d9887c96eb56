"""Another detector's detections: reading them, and checking them against the frames."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from blur.support.errors import InputError
from blur.support.values import grouped
from detector.data.dataset import Frame, most_boxes
from detector.data.problems import cause_of
from detector.data.readers.documents import load_lines, read_within_limit
from detector.data.readers.finder import ImageFinder
from detector.data.readers.yolo_lines import parse_row
from detector.detection import CocoResult, Detection
from detector.recipe import USUAL_DETECTIONS, detection_limit

Found = dict[str, list[Detection]]
"""By a frame's digest."""
# Detectors that are meant for people cut off at 0.25 or 0.5, and those that are scored at 0.05.
_HIGH_CONFIDENCE = 0.1
_NAMED_BY_CONTENT = re.compile(r"[0-9a-f]{16}\.\w+")


class Record(msgspec.Struct):
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float
    file_name: str = ""
    image_id: int | str | None = None


def name_by_content(frame: Frame) -> str:
    """It is the same in every trial, and says nothing of the frame's split."""
    return frame.digest[:16] + os.path.splitext(frame.name)[1].lower()


def read_trainers_output(out: Path, frames: Sequence[Frame], ids: Mapping[str, int]) -> Found:
    """A ValueError ends the sentence "The trainer ..."."""
    by_stem = {os.path.splitext(name_by_content(frame))[0]: frame for frame in frames}

    def frame_of(name: str) -> Frame:
        if not (frame := by_stem.get(Path(name).stem)):
            raise ValueError(f"gave detections for `{name:.80}`, which is not in {{frames}}")
        return frame

    if (file := out / "detections.json").exists():
        return from_records(read_records(file), lambda record: frame_of(record.file_name), ids)
    if not (out / "labels").is_dir():
        raise ValueError("left neither detections.json nor labels/ in {out}")
    files = sorted((out / "labels").glob("*.txt"))
    return _checked([pair for f in files for pair in _from_yolo(f, frame_of(f.name), list(ids))])


def read_detections_file(
    file: Path, root: Path, names: Sequence[str], scored: Sequence[Frame], ids: Mapping[str, int]
) -> Found:
    """Records of those of the set's `names` that are not `scored` are passed over."""
    wanted = {frame.name: frame for frame in scored}
    by_content = {name_by_content(frame): frame for frame in scored}
    by_id = grouped(wanted, lambda name: str(wanted[name].id))
    among_all, among_wanted = (ImageFinder(root, sorted(each)) for each in (names, wanted))

    @cache
    def frame_of(name: str, image_id: object) -> Frame | None:
        if _NAMED_BY_CONTENT.fullmatch(name) and not among_all.find(name):
            return by_content.get(name)
        found = among_all.find(name) if name else by_id.get(str(image_id), [])
        if name and len(found) > 1:
            found = among_wanted.find(name)
        if len(found) != 1:
            raise ValueError(f"gave detections for {name or image_id!r:.80}, which is no one frame")
        return wanted.get(found[0])

    try:
        return from_records(read_records(file), lambda r: frame_of(r.file_name, r.image_id), ids)
    except ValueError as error:
        raise InputError(f"The detector behind {file} {cause_of(error)}.") from error


def read_records(file: Path) -> list[Record]:
    try:
        return msgspec.json.decode(read_within_limit(file), type=list[Record], strict=False)
    except msgspec.DecodeError as error:
        wanted = 'a list of {"file_name", "category_id", "bbox", "score"}'
        raise ValueError(f"gave a {file.name} that is not {wanted}: {error}") from error


def from_records(
    records: Sequence[Record], frame_of: Callable[[Record], Frame | None], ids: Mapping[str, int]
) -> Found:
    """A record whose frame is None is passed over."""
    names = {number: name for name, number in ids.items()}
    if unknown := {record.category_id for record in records} - names.keys():
        known = ", ".join(f"{number} ({name})" for number, name in list(names.items())[:20])
        raise ValueError(f"gave the category_id {min(unknown)}, where the ids are {known}")
    pairs = ((frame_of(r), Detection(names[r.category_id], r.score, r.bbox)) for r in records)
    return _checked([(frame, detection) for frame, detection in pairs if frame])


def as_results(
    found: Found, frames: Sequence[Frame], ids: Mapping[str, int]
) -> Iterator[CocoResult]:
    """Of each class in a frame, only as many count as pycocotools would take."""
    most = detection_limit(USUAL_DETECTIONS, most_boxes(frames))
    for frame in frames:
        counts = Counter[str]()
        for detection in sorted(found.get(frame.digest, ()), key=lambda each: -each.score):
            counts[detection.name] += 1
            if counts[detection.name] <= most:
                yield detection.as_coco(frame.id, ids)


def cut_off_note(found: Found) -> Iterator[str]:
    if min(each.score for of_frame in found.values() for each in of_frame) >= _HIGH_CONFIDENCE:
        yield (
            f"No detection has a confidence below {_HIGH_CONFIDENCE}. Cutting them off so high "
            "lowers AP, so predict down to 0.001."
        )


def _from_yolo(file: Path, frame: Frame, names: list[str]) -> Iterator[tuple[Frame, Detection]]:
    for line in load_lines(file):
        try:
            number, x, y, width, height, score = parse_row(line)
            name = names[int(number)]
        except (ValueError, IndexError) as error:
            raise ValueError(
                f"wrote `{line:.60}` in labels/{file.name}, and not `class x y width height "
                f"confidence` with a class from 0 to {len(names) - 1}"
            ) from error
        if max(x, y, width, height) > 2:
            raise ValueError(f"wrote pixels in labels/{file.name}, where YOLO has shares")
        across, down = frame.width, frame.height
        bbox = (x - width / 2) * across, (y - height / 2) * down, width * across, height * down
        yield frame, Detection(name, score, bbox)


def _checked(pairs: Sequence[tuple[Frame, Detection]]) -> Found:
    if not pairs:
        raise ValueError("gave no detections at all")
    values: Any = np.array([(*detection.bbox, detection.score) for _, detection in pairs])
    if not np.isfinite(values).all():
        raise ValueError("gave a box or a score that is not a finite number")
    if values[:, :4].max() < 1.5:
        raise ValueError(
            "gave its boxes in shares of the image. Give x, y, width and height in pixels"
        )
    by_frame = grouped(pairs, lambda pair: pair[0].digest)
    return {
        digest: [detection for _, detection in of_frame] for digest, of_frame in by_frame.items()
    }
