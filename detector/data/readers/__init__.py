"""Telling which format a dataset is in, and reading its annotations."""

import os
import posixpath
from pathlib import Path

from blur.support.ledger import begins_with
from blur.tree import walk
from detector.data.coco_form import SIGNATURE
from detector.data.dataset import SPLITS
from detector.data.problems import DatasetError, Kind
from detector.data.readers.coco import read_coco
from detector.data.readers.finder import ImageFinder
from detector.data.readers.foreign import what_it_is
from detector.data.readers.listing import Listing
from detector.data.readers.names import is_role
from detector.data.readers.split_lists import add_splits
from detector.data.readers.unlabelled import Unlabelled, settle_unlabelled
from detector.data.readers.voc import read_voc
from detector.data.readers.yolo import read_yolo
from detector.data.readers.yolo_config import find_config, find_darknet_config

_OUR_NAMES = {f"{split}.json" for split in SPLITS}
_WANTED = "COCO (.json), YOLO (.yaml, labels/*.txt) or Pascal VOC (.xml)"


def dataset_folder(path: Path) -> Path:
    """The folder that `--data` stands for."""
    path = Path(os.path.abspath(path))
    if not path.is_file():
        return path
    return path.parent.parent if is_role(path.parent.name) else path.parent


def read_listing(
    path: Path, images: Path | None, unlabelled: Unlabelled | None
) -> tuple[Listing, Path]:
    """Return what the annotations at `path` claim, and the folder that holds the images."""
    if not path.exists():
        raise DatasetError(path, "no such folder or file. Check the path.")
    if images is not None and not images.is_dir():
        raise DatasetError(images, "no such folder. Check the path given to --images.")
    root = dataset_folder(path)
    files = _files(root)
    finder = (
        ImageFinder(images.absolute(), _files(images), files)
        if images
        else ImageFinder(root, files)
    )
    if images:  # YOLO keeps its labels beside the images, wherever those are
        root, files = _with_labels_of(images, root, files, path)

    if path.is_file():
        listing = _read_file(root, files, finder, path)
    else:
        listing = _read_originals(root, files, finder)
    if listing is None or not finder.images:
        given = [Path(os.path.relpath(path, root)).as_posix()] if path.is_file() else files
        if listing is None:
            remedy = what_it_is(root, given) or "Give the exported folder."
            raise DatasetError(path, f"it holds no {_WANTED} annotations. {remedy}")
        remedy = what_it_is(root, files) or "Give their folder with --images DIR."
        raise DatasetError(finder.root, f"it holds no image. {remedy}")
    for entry in listing.entries:
        if not all(box.name for box in entry.boxes):
            raise DatasetError(root / entry.source, "a box's class has an empty name. Name it.")
    listing.root = root
    add_splits(listing, root, files, finder)
    settle_unlabelled(listing, finder, unlabelled)
    return listing, finder.root


def _read_originals(root: Path, files: list[str], finder: ImageFinder) -> Listing | None:
    """Labels that we wrote are a copy, which must never hide a correction to the original."""
    named = [file for file in files if posixpath.basename(file) in _OUR_NAMES]
    folders = {posixpath.dirname(file) for file in named if begins_with(root / file, SIGNATURE)}
    copies = [file for file in named if posixpath.dirname(file) in folders]
    if copies and (listing := _read_folder(root, [f for f in files if f not in copies], finder)):
        copy = read_coco(root, copies, finder)
        copied = {entry.name for entry in copy.entries} if copy else set()
        if not copied or any(entry.name in copied for entry in listing.entries):
            for file in copies:
                listing.report(Kind.unused_file, file, "blursweep wrote it from other labels")
            return listing
    return _read_folder(root, files, finder)


def _read_folder(root: Path, files: list[str], finder: ImageFinder) -> Listing | None:
    if listing := read_coco(root, files, finder):
        for file in files:
            if file.lower() in ("data.yaml", "dataset.yaml"):
                listing.report(
                    Kind.unused_file, file, "COCO is read first; give this file to use it"
                )
        return listing
    if config := find_config(root, files):
        return read_yolo(root, files, finder, config)
    return read_voc(root, files, finder) or read_yolo(
        root, files, finder, find_darknet_config(root, files)
    )


def _read_file(root: Path, files: list[str], finder: ImageFinder, path: Path) -> Listing | None:
    chosen = [Path(os.path.relpath(path, root)).as_posix()]
    if path.suffix.lower() == ".json":
        return read_coco(root, chosen, finder)
    config = find_config(root, chosen) or find_darknet_config(root, chosen)
    return read_yolo(root, files, finder, config) if config else None


def _with_labels_of(
    images: Path, root: Path, files: list[str], path: Path
) -> tuple[Path, list[str]]:
    """A lone YAML file describes the folder that `--images` gives."""
    if path.suffix.lower() in (".yaml", ".yml") and not any("labels/" in file for file in files):
        return images.absolute(), _files(images)
    return root, files


def _files(folder: Path) -> list[str]:
    """All files but those of a local MLflow store, which holds copies of our results."""
    return [file for file in walk(folder) if not file.startswith("mlruns/")]
