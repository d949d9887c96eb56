"""Writing a dataset, images and all, for another trainer."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from blur.images import UnreadableImage, read_unchanged
from blur.support.console import progress
from blur.support.errors import InputError
from blur.support.files import write_bytes
from detector.data.coco_form import coco_document
from detector.data.dataset import Dataset, Frame, Split
from detector.data.readers.names import fold, own_folders, parts_of


def write_coco(dataset: Dataset, folder: Path) -> None:
    for split, frames in _copy_images(dataset, folder):
        document = coco_document(frames, dataset.category_ids, synthetic=dataset.synthetic)
        write_bytes(folder / f"annotations/instances_{split}.json", json.dumps(document).encode())


def write_yolo(dataset: Dataset, folder: Path) -> None:
    """YOLO has no way to mark a crowd box, so those are left out."""
    classes = {name: index for index, name in enumerate(dataset.category_ids)}
    for split, frames in _copy_images(dataset, folder / "images"):
        for frame in frames:
            path = folder / "labels" / split / f"{posixpath.splitext(frame.name)[0]}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(_yolo_lines(frame, classes)))
    config: dict[str, object] = {split: f"images/{split}" for split in dataset.splits}
    config["names"] = dict(enumerate(classes))
    if dataset.synthetic:
        config["synthetic"] = True
    (folder / "data.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def _yolo_lines(frame: Frame, classes: dict[str, int]) -> Iterator[str]:
    for box in frame.objects:
        centre = (box.x + box.width / 2) / frame.width, (box.y + box.height / 2) / frame.height
        shares = *centre, box.width / frame.width, box.height / frame.height
        yield f"{classes[box.name]} {' '.join(f'{share:.8f}' for share in shares)}\n"


def _copy_images(dataset: Dataset, folder: Path) -> Iterator[tuple[Split, list[Frame]]]:
    """Copy each split into its own folder, and yield its frames under their names there."""
    for split, frames in dataset.splits.items():
        names = _new_names(frames)
        with progress(f"Copying {split}", len(frames)) as show:
            for done, (frame, name) in enumerate(zip(frames, names, strict=True), 1):
                target = folder / split / name
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(_original(dataset.root / frame.name, frame.digest))
                show(done)
        yield split, [frame._replace(name=name) for frame, name in zip(frames, names, strict=True)]


def _new_names(frames: Sequence[Frame]) -> list[str]:
    """Without folders such as `images` and `train`, and with no two alike but for the suffix."""
    names, taken = [], set()
    for frame in frames:
        *folders, file = parts_of(frame.name)
        stem, suffix = posixpath.splitext("/".join([*own_folders(folders), file]))
        while fold(stem) in taken:
            stem += f"-{frame.id}"
        taken.add(fold(stem))
        names.append(stem + suffix)
    return names


def _original(path: Path, digest: str) -> bytes:
    try:
        return read_unchanged(path, digest)
    except UnreadableImage as error:
        remedy = "If the dataset has moved, give its folder with --images DIR."
        raise InputError(f"{path}: {error}. {remedy}") from error
