"""`{data}` and `{frames}`: folders of our own, with a link for each frame."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import yaml

from detector.data.coco_form import coco_document
from detector.data.dataset import Frame, Frames
from detector.data.detections import name_by_content
from detector.data.writers.yolo import box_lines

PathOf = Callable[[Frame], str]
_JPEG_END = b"\xff\xd9"


def lay_out_data(folder: Path, frames: Frames, ids: Mapping[str, int], path_of: PathOf) -> None:
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    numbers, seen, listed = {name: n for n, name in enumerate(ids)}, Counter[str](), []
    for number, frame in enumerate(frames, 1):
        stem, suffix = os.path.splitext(name_by_content(frame))
        seen[stem] += 1
        stem += f"-{seen[stem]}" if seen[stem] > 1 else ""
        _link(path_of(frame), f"{folder}/images/{stem}{suffix}")
        with open(f"{folder}/labels/{stem}.txt", "w") as file:
            file.writelines(box_lines(frame, numbers))
        boxes = tuple(box for box in frame.boxes if box.name in ids)
        listed.append(frame._replace(id=number, name=f"images/{stem}{suffix}", boxes=boxes))
    (folder / "train.json").write_text(json.dumps(coco_document(listed, ids)))
    # YOLO insists on a `val`, and the held-out labels are not the trainer's to see.
    config = {
        "path": str(folder),
        "train": "images",
        "val": "images",
        "names": dict(enumerate(ids)),
    }
    (folder / "data.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def lay_out_frames(folder: Path, frames: Iterable[Frame], path_of: PathOf) -> None:
    folder.mkdir()
    for name, frame in {name_by_content(frame): frame for frame in frames}.items():
        _link(path_of(frame), f"{folder}/{name}")


def _link(source: str, target: str) -> None:
    """Ultralytics saves a JPEG anew if anything follows its end, so such a one is copied."""
    if target.endswith((".jpg", ".jpeg")):
        with open(source, "rb", buffering=0) as file:
            file.seek(-len(_JPEG_END), os.SEEK_END)
            if file.read() != _JPEG_END:
                shutil.copyfile(source, target)
                return
    os.symlink(source, target)
