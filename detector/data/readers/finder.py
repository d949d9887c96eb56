"""From the name that an annotation gives to the image file that it means.

Names are only ever looked up among the files that a walk of the folder found, so no annotation can
point outside it.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

from blur.tree import USUAL_SUFFIXES, is_image
from detector.data.dataset import Split
from detector.data.problems import Kind, Problem
from detector.data.readers.names import (
    SplitNames,
    fold,
    is_derived,
    parts_of,
    plain_folders,
    stem_of,
)

Key = tuple[str, ...]
"""A file's plain folders, and its name without the suffix."""
_MASK_FOLDERS = ("SegmentationClass/", "SegmentationObject/")
# More matches add nothing to an ambiguity, and listing them all would take quadratic time.
_MOST_FOUND = 16


class ImageFinder:
    def __init__(self, root: Path, files: Sequence[str], labels: Sequence[str] = ()) -> None:
        """`labels` are the files of another folder, if the annotations lie there."""
        self.root, self.splits = root, SplitNames(chain(files, labels))
        self.images = [f for f in files if is_image(f) and not any(m in f for m in _MASK_FOLDERS)]
        self._keys = {image: key_of(posixpath.splitext(image)[0]) for image in self.images}
        self._by_key = self._index(lambda key: [key])
        self._folders = {key[-2] for key in self._by_key if len(key) > 1}
        self._tops = {key[0] for key in self._by_key if len(key) > 1}
        self._named = set(map(self.splits.of_path, self.images))

    def find(
        self, name: str, *, within: Sequence[str] = (), split: Split | None = None
    ) -> list[str]:
        """The files that fit `name` best, as written in a file of `split`.

        It may start from the folders `within`. A name without an image's suffix fits any.
        """
        for spelling in dict.fromkeys([name, unquote(name).rpartition("?d=")[2]]):
            path = "/".join(parts_of(spelling))
            stem, suffix = posixpath.splitext(path) if is_image(path) else (path, "")
            if path and (found := self._find(stem, suffix, [*within, ""], split)):
                return found
        return []

    def find_for(self, label: str) -> list[str]:
        """The images that a label file may belong to, by its own name and place."""
        stem, split = posixpath.splitext(label)[0], self.splits.of_path(label)
        found = self._find(stem, "", [""], split) or (
            is_image(stem) and self.find(stem, split=split)
        )
        top = key_of(stem)[:1]  # one person's labels are never another's
        return [i for i in found or () if top[0] not in self._tops or top[0] in self._keys[i]]

    def are_in_one_place(self, label: str, image: str) -> bool:
        return key_of(label)[:-1] == self._keys[image][:-1]

    def is_second_copy(self, image: str) -> bool:
        """Whether it is, say, the HEIC that a JPEG beside it was made from."""
        return image not in _preferred(self._by_key[self._keys[image]], [_is_usual])

    def problem(self, name: str, found: Sequence[str], source: str) -> Problem:
        """Why `found` is not exactly one file."""
        if found:
            message = f"{source} may mean {found[0]} or {found[1]}"
            return Problem(Kind.ambiguous_image, name, message)
        kinds = "" if is_image(name) else " as an image of a known type"
        message = f"named by {source}, but not in {self.root}{kinds}"
        return Problem(Kind.missing_image, name, message)

    def _find(self, stem: str, suffix: str, starts: list[str], split: Split | None) -> list[str]:
        # Numbered frames repeat across splits, and another split's frame is not this one.
        own_split = split if split in self._named and not self.splits.of_path(stem) else None

        likings: list[Callable[[str], bool]] = [
            lambda image: stem_of(image) == posixpath.basename(stem),
            _is_usual,
            lambda image: is_derived(image) == is_derived(stem),
        ]

        def best(images: Iterable[str]) -> list[str]:
            fitting = (
                image
                for image in images
                if fold(image).endswith(fold(suffix))
                and (own_split is None or self.splits.of_path(image) in (own_split, None))
            )
            return _preferred(list(islice(fitting, _MOST_FOUND)), likings)

        paths = [posixpath.join(start, stem) for start in starts]
        for path in paths:
            if path + suffix in self._keys and best([path + suffix]):
                return [path + suffix]
            if found := best(self._by_key.get(key_of(path), ())):
                return found
        by_tail = next(filter(None, map(best, self._with_tails_of(key_of(stem)))), [])
        if len(by_tail) == 1:
            return by_tail
        near = (images for path in paths for images in self._near(key_of(path)))
        return next(filter(None, map(best, near)), by_tail)

    def _with_tails_of(self, key: Key) -> Iterator[list[str]]:
        for dropped in range(len(key)):
            yield self._by_tail.get(key[dropped:], [])
            # Another computer's folders may be dropped, but not one of this dataset's own.
            if dropped == len(key) - 2 and key[dropped] in self._folders:
                break

    def _near(self, key: Key) -> Iterator[list[str]]:
        """Those whose place differs in one folder, as `p1/frames` does from `p1/boxes`."""
        yield self._by_gap.get(key, [])
        for place in reversed(range(len(key) - 1)):
            if key[place] not in self._folders and key[place] not in self._tops:
                shorter = key[:place] + key[place + 1 :]
                yield self._by_key.get(shorter) or self._by_gap.get(shorter, [])

    @cached_property
    def _by_tail(self) -> dict[Key, list[str]]:
        return self._index(lambda key: (key[n:] for n in range(len(key))))

    @cached_property
    def _by_gap(self) -> dict[Key, list[str]]:
        return self._index(lambda key: {key[:n] + key[n + 1 :] for n in range(len(key) - 1)})

    def _index(self, variants: Callable[[Key], Iterable[Key]]) -> dict[Key, list[str]]:
        index = defaultdict(list)
        for image, key in self._keys.items():
            for variant in variants(key):
                index[variant].append(image)
        return dict(index)


def key_of(stem: str) -> Key:
    *folders, file = parts_of(stem) or [""]
    return *plain_folders(folders), fold(file)


def _is_usual(image: str) -> bool:
    return image.lower().endswith(USUAL_SUFFIXES)


def _preferred(images: list[str], likings: Iterable[Callable[[str], bool]]) -> list[str]:
    for is_liked in likings:
        if len(images) > 1:
            images = list(filter(is_liked, images)) or images
    return images
