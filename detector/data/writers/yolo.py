"""YOLO: `data.yaml`, and `labels/train/` beside `images/train/`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from detector.data.dataset import Dataset, Frame
from detector.data.readers.documents import load_lines
from detector.data.readers.names import split_of_word
from detector.data.readers.yolo_lines import parse_row
from detector.data.writers.images import copy_images, label_path
from detector.data.writers.originals import Originals

_OF_THE_OLD_PLACE = {"path", "download", "names", "nc"}


def write_boxes(dataset: Dataset, folder: Path, declared: Sequence[str]) -> None:
    """YOLO has no way to mark a crowd box, so those are left out."""
    names = list(dict.fromkeys([*declared, *dataset.category_ids]))
    numbers = {name: number for number, name in enumerate(names)}
    for split, frames in copy_images(dataset, folder / "images"):
        for frame in frames:
            path = label_path(folder / "labels" / split, frame, ".txt")
            path.write_text("".join(box_lines(frame, numbers)))
    _write_config(dataset, folder, names, {})


def write_originals(dataset: Dataset, folder: Path, originals: Originals) -> None:
    declared, config = originals.listing.class_names, originals.listing.config_file
    names = [declared.get(number, str(number)) for number in range(max(declared, default=0) + 1)]
    names = originals.classes if originals.renames else names
    for split, frames in copy_images(dataset, folder / "images"):
        for frame in frames:
            data = b""
            if entry := originals.entry_of(split, frame):
                file = originals.file_of(entry)
                data = _renamed(file, originals) if originals.renames else file.read_bytes()
            label_path(folder / "labels" / split, frame, ".txt").write_bytes(data)
    is_yaml = config.lower().endswith((".yaml", ".yml"))
    old = yaml.safe_load((originals.listing.root / config).read_bytes()) if is_yaml else {}
    kept = {
        k: v for k, v in old.items() if k not in _OF_THE_OLD_PLACE and not split_of_word(str(k))
    }
    _write_config(dataset, folder, names, kept | ({"nc": len(names)} if "nc" in old else {}))


def beyond_boxes(originals: Originals) -> set[str]:
    rows = (parse_row(line) for file in originals.files for line in load_lines(file))
    has_more = any(len(row) > 5 for row in rows)
    return {"polygons, keypoints or whatever else follows a box"} if has_more else set()


def box_lines(frame: Frame, numbers: Mapping[str, int]) -> Iterator[str]:
    for box in frame.objects:
        centre = (box.x + box.width / 2) / frame.width, (box.y + box.height / 2) / frame.height
        shares = *centre, box.width / frame.width, box.height / frame.height
        yield f"{numbers[box.name]} {' '.join(f'{share:.8f}' for share in shares)}\n"


def _renamed(file: Path, originals: Originals) -> bytes:
    lines, names = [], originals.classes
    for line in load_lines(file):
        if name := originals.new_names[originals.listing.class_names[int(parse_row(line)[0])]]:
            lines.append(re.sub(r"^[^\s,]+", str(names.index(name)), line) + "\n")
    return "".join(lines).encode()


def _write_config(dataset: Dataset, folder: Path, names: list[str], more: dict[str, Any]) -> None:
    config: dict[str, object] = {split: f"images/{split}" for split in dataset.splits}
    config |= {"names": dict(enumerate(names))} | more
    if dataset.synthetic:
        config["synthetic"] = True
    (folder / "data.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
