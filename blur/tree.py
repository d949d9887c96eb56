"""Finding image files."""

import os
from collections.abc import Iterator
from pathlib import Path

from blur.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def walk(folder: str | Path, _above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the files under `folder` as sorted relative paths with forward slashes.

    Hidden entries, such as macOS's `._` files, are skipped. Links are followed, but not in circles.
    """
    real = os.path.realpath(folder)
    if real in _above:
        return
    with os.scandir(folder) as entries:
        names = sorted(
            entry.name + "/" * entry.is_dir()
            for entry in entries
            if not entry.name.startswith(".") and entry.name not in ("__MACOSX", "lost+found")
        )
    for name in names:
        if name.endswith("/"):
            yield from (name + rest for rest in walk(os.path.join(folder, name), _above | {real}))
        else:
            yield name


def find_images(path: Path) -> tuple[Path, list[str]]:
    """Return a folder and the names under it, for one image or a tree of them."""
    if path.is_file():
        return path.parent, [path.name]
    if not path.is_dir():
        raise InputError(f"{path} does not exist. Give an image or a folder of images.")
    names = [name for name in walk(path) if is_image(name)]
    if not names:
        raise InputError(f"{path} holds no image ({' '.join(IMAGE_SUFFIXES)}). Check the path.")
    return path, names
