"""Finding image and video files."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from blur.support.errors import InputError
from blur.support.ledger import LEDGER, Ledger
from blur.support.run_folders import is_run_folder

USUAL_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")
# Some of these cannot be decoded. They are listed so that they are refused, and not passed over.
IMAGE_SUFFIXES = (
    *USUAL_SUFFIXES,
    *(".jpe", ".mpo", ".avif", ".gif", ".heic", ".heif", ".jxl", ".jp2", ".ppm", ".pgm"),
)
_VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp"),
    *(".mts", ".m2ts", ".ts", ".ogv", ".asf", ".h264", ".mjpeg", ".mjpg"),
    *(".insv", ".360", ".mod", ".tod", ".vob", ".mxf", ".dv", ".3g2", ".f4v", ".qt", ".dav"),
    *(".hevc", ".h265", ".264", ".265", ".m2v", ".m2t", ".m1v", ".mpe", ".divx"),
)
# They hold a NAS's thumbnails and snapshots, or what was deleted.
_SYSTEM_FOLDERS = {
    *("__MACOSX/", "lost+found/", "$RECYCLE.BIN/", "System Volume Information/"),
    *("@eaDir/", "#recycle/", "#snapshot/", "@Recycle/", "@Recently-Snapshot/", "@__thumb/"),
}


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_video(name: str) -> bool:
    return name.lower().endswith(_VIDEO_SUFFIXES)


def walk(folder: str | Path, skipped: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the files under `folder` as sorted relative paths with forward slashes.

    Hidden entries, such as macOS's `._` files, are skipped, as are runs and the pictures we drew.
    Links are followed, but not in circles.
    """
    real = os.path.realpath(folder)
    if real in skipped:
        return
    with os.scandir(folder) as entries:
        names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries)
    drawn = set(filter(is_image, Ledger(folder).names)) if LEDGER in names else set()
    for name in names:
        if name.startswith(".") or name in _SYSTEM_FOLDERS:
            continue
        if name.endswith("/"):
            if is_run_folder(os.path.join(folder, name)):
                continue
            inside = (name + rest for rest in walk(os.path.join(folder, name), skipped | {real}))
            yield from (path for path in inside if path not in drawn)
        else:
            yield name


def find_images(
    path: Path, *, skip: Path | None = None, videos: bool = False
) -> tuple[Path, Callable[[], Iterator[str]]]:
    """For one image or a tree of them: a folder, and a function that lists the names under it."""
    if path.is_file():
        return path.parent, lambda: iter([path.name])
    if not path.is_dir():
        raise InputError(f"{path} does not exist. Give an image or a folder of images.")
    skipped = frozenset([os.path.realpath(skip)] if skip else [])

    def names() -> Iterator[str]:
        return (n for n in walk(path, skipped) if is_image(n) or (videos and is_video(n)))

    if next(names(), None) is None:
        kinds = f"image ({' '.join(USUAL_SUFFIXES)} and others){' or video' * videos}"
        raise InputError(f"{path} holds no {kinds}. Check the path.")
    return path, names
