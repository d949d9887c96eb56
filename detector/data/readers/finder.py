"""From the name that an annotation gives to the image file that it means.

Names are only ever looked up among the files that a walk of the folder found, so no annotation can
point outside it.
"""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from blur.tree import is_image
from detector.data.dataset import Split
from detector.data.problems import Kind, Problem
from detector.data.readers.names import fold, parts_of, plain_folders, split_of_path

Key = tuple[str, ...]
_MASK_FOLDERS = ("SegmentationClass/", "SegmentationObject/")


class ImageFinder:
    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self.root = root
        self.images = [f for f in files if is_image(f) and not any(m in f for m in _MASK_FOLDERS)]
        self._exact = set(self.images)
        self._by_key: dict[Key, list[str]] = defaultdict(list)
        self._by_tail: dict[Key, list[str]] = defaultdict(list)
        for image in self.images:
            key = _key(image)
            self._by_key[key].append(image)
            for start in range(len(key)):
                self._by_tail[key[start:]].append(image)
        self._folders = {key[-2] for key in self._by_key if len(key) > 1}
        self._splits = set(map(split_of_path, self.images))

    def find(self, name: str, *, beside: str = "", split: Split | None = None) -> list[str]:
        """The files that fit `name` best, as written in a file of `split` in the folder `beside`.

        A name without an image's suffix fits any.
        """
        for spelling in dict.fromkeys([name, unquote(name).rpartition("?d=")[2]]):
            if parts_of(spelling) and (found := self._find(spelling, beside, split)):
                return _best_spelt(found, parts_of(spelling)[-1])
        return []

    def problem(self, name: str, found: Sequence[str], source: str) -> Problem:
        """Why `found` is not exactly one file."""
        if found:
            message = f"{source} may mean {found[0]} or {found[1]}"
            return Problem(Kind.ambiguous_image, name, message)
        kinds = "" if is_image(name) else " as a JPEG, PNG, BMP, TIFF or WebP file"
        message = f"named by {source}, but not in {self.root}{kinds}"
        return Problem(Kind.missing_image, name, message)

    def _find(self, name: str, beside: str, split: Split | None) -> list[str]:
        key = _key(name)
        suffix = fold(posixpath.splitext(name)[1]) if is_image(name) else ""
        # Numbered frames repeat across splits, and another split's frame is not this one.
        own_split = split if split in self._splits and not split_of_path(name) else None

        def fitting(images: Sequence[str]) -> list[str]:
            return [
                image
                for image in images
                if fold(image).endswith(suffix)
                and (own_split is None or split_of_path(image) in (own_split, None))
            ]

        path = "/".join(parts_of(name))
        starts = [posixpath.join(beside, split), beside, split, ""] if split else [beside, ""]
        for start in starts:
            if (exact := posixpath.join(start, path)) in self._exact and fitting([exact]):
                return [exact]
            if found := fitting(self._by_key.get(plain_folders(parts_of(start)) + key, ())):
                return found
        for dropped in range(len(key)):
            if found := fitting(self._by_tail.get(key[dropped:], ())):
                return found
            # Another computer's folders may be dropped, but not one of this dataset's own.
            if dropped == len(key) - 2 and key[dropped] in self._folders:
                break
        return []


def _key(path: str) -> Key:
    *folders, file = parts_of(path)
    return *plain_folders(folders), fold(posixpath.splitext(file)[0] if is_image(file) else file)


def _best_spelt(found: list[str], file: str) -> list[str]:
    same_case = [
        image
        for image in found
        if file in (name := posixpath.basename(image), posixpath.splitext(name)[0])
    ]
    return same_case or found
