"""Finding image files."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from blur.support.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def walk(folder: str | Path, skipped: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the files under `folder` as sorted relative paths with forward slashes.

    Hidden entries, such as macOS's `._` files, are skipped. Links are followed, but not in circles.
    """
    real = os.path.realpath(folder)
    if real in skipped:
        return
    with os.scandir(folder) as entries:
        names = sorted(
            entry.name + "/" * entry.is_dir()
            for entry in entries
            if not entry.name.startswith(".") and entry.name not in ("__MACOSX", "lost+found")
        )
    for name in names:
        if name.endswith("/"):
            yield from (name + rest for rest in walk(os.path.join(folder, name), skipped | {real}))
        else:
            yield name


def find_images(
    path: Path, *, skip: Path | None = None
) -> tuple[Path, Callable[[], Iterator[str]]]:
    """For one image or a tree of them: a folder, and a function that lists the names under it."""
    if path.is_file():
        return path.parent, lambda: iter([path.name])
    if not path.is_dir():
        raise InputError(f"{path} does not exist. Give an image or a folder of images.")
    skipped = frozenset([os.path.realpath(skip)] if skip else [])

    def names() -> Iterator[str]:
        return filter(is_image, walk(path, skipped))

    if next(names(), None) is None:
        where = f" outside {skip}, where pictures are drawn" if skip and skip.exists() else ""
        raise InputError(
            f"{path} holds no image ({' '.join(IMAGE_SUFFIXES)}){where}. Check the path."
        )
    return path, names
