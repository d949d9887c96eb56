"""What the names of folders and files say about splits and roles."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from detector.data.dataset import Split

_SPLIT_WORDS: dict[str, Split] = {
    "validation": "val",
    "training": "train",
    "testing": "test",
    "train": "train",
    "valid": "val",
    "test": "test",
    "val": "val",
}
# Where nothing else names the validation split.
_OTHER_VAL_WORDS = ("eval", "evaluation", "dev")
_ANY_SPLIT_WORD = re.compile("|".join(_SPLIT_WORDS))
_ROLE_WORDS = frozenset(
    word + plural
    for word in ("image", "img", "jpegimage", "label", "annotation", "annot", "ann", "xml")
    for plural in ("", "s")
)
_FILLER_WORDS = _ROLE_WORDS | {"obj", "data", "set", "split"}
_DERIVED = re.compile(
    "(mask|seg|segmentation|depth|runs|pred|predict|prediction|output|preview|thumb|thumbnail|vis)s?"
)


def fold(name: str) -> str:
    """The same for names that differ only in case, or in how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def class_name(text: str) -> str:
    """So that names which look the same are one class."""
    return unicodedata.normalize("NFC", text).strip()


def parts_of(path: str) -> list[str]:
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".", "..")]


def stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def split_of_word(word: str) -> Split | None:
    return _SPLIT_WORDS.get(word.casefold())


@lru_cache(maxsize=4096)
def split_of_folder(folder: str) -> Split | None:
    """`valid`, `train2017` and `obj_train_data` name splits. `test tubes` does not."""
    words = [word for word in _words(folder) if word not in _FILLER_WORDS]
    return split_of_word(words[0]) if len(words) == 1 else None


class SplitNames:
    """A name means most beside its rival: `Meals-train` is a split where there is a `Meals-val`."""

    def __init__(self, files: Iterable[str]) -> None:
        self._folders: dict[str, Split | None] = {}
        self._rivals: dict[tuple[str, ...], set[Split]] = defaultdict(set)
        for path in {f if f.lower().endswith(".json") else posixpath.dirname(f) for f in files}:
            parts = parts_of(path)
            for depth in range(len(parts)):
                if reading := _reading(parts[: depth + 1]):
                    self._rivals[reading[1]].add(reading[0])
        # `eval` contains `val`, but does not count as naming that split.
        sure = [splits for key, splits in self._rivals.items() if len(splits) > 1 or not key[-1]]
        has_train = any("train" in splits for splits in self._rivals.values())
        self._lacks_val = has_train and not any("val" in splits for splits in sure)

    def of_path(self, file: str) -> Split | None:
        """The split that its folders name."""
        if (folder := posixpath.dirname(file)) not in self._folders:
            parts = parts_of(folder)
            rivalled = list(
                filter(None, (self._rivalled(parts[: n + 1]) for n in range(len(parts))))
            )
            # Held-out frames may lie inside `training_data`, but training frames not inside `val`.
            found = sorted(rivalled, key=lambda split: split == "train") or map(
                split_of_folder, reversed(parts)
            )
            self._folders[folder] = next(filter(None, found), None) or self._other_val(parts)
        return self._folders[folder]

    def of_annotations(self, file: str) -> Split | None:
        by_file_name = split_in_name(file) or self._rivalled(parts_of(file))
        return by_file_name or self._other_val(_words(stem_of(file))[-1:]) or self.of_path(file)

    def _other_val(self, names: list[str]) -> Split | None:
        return (
            "val" if self._lacks_val and any(fold(n) in _OTHER_VAL_WORDS for n in names) else None
        )

    def _rivalled(self, parts: list[str]) -> Split | None:
        reading = _reading(parts)
        return reading[0] if reading and len(self._rivals[reading[1]]) > 1 else None


def split_in_name(file: str) -> Split | None:
    """By its last such word. One for both training and validation is neither's."""
    words = _words(re.sub("(?<=[a-z])(?=[A-Z])", " ", stem_of(file)))
    splits = list(filter(None, map(split_of_word, words)))
    return splits[-1] if splits and splits[-2:] != ["train", "val"] else None


def without_split_words(name: str) -> str:
    return _ANY_SPLIT_WORD.sub("", name)


def is_role(folder: str) -> bool:
    """Whether a folder says only what kind of file it holds, as `images` and `labels` do."""
    return folder.casefold() in _ROLE_WORDS


def is_derived(file: str) -> bool:
    """Whether its folders' names suggest something made from the frames, such as masks."""
    return any(map(_DERIVED.fullmatch, _words(posixpath.dirname(file))))


def own_folders(folders: list[str]) -> list[str]:
    """Those that the user named, such as a person's, and not `images` or `train`."""
    return [folder for folder in folders if not is_role(folder) and not split_of_folder(folder)]


def plain_folders(folders: list[str]) -> tuple[str, ...]:
    """What `train/images/a` and `Annotations/train2017/A` have in common: `train`, `a`."""
    return tuple(split_of_folder(name) or fold(name) for name in folders if not is_role(name))


def natural_order(name: str) -> list[str | int]:
    """A sort key under which frame 9 comes before frame 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", name))]


def _reading(parts: list[str]) -> tuple[Split, tuple[str, ...]] | None:
    """The split that the last part may name, and what its rivals would have in common with it."""
    *above, name = parts
    place = plain_folders(above)
    if split := split_of_folder(name):
        return split, (*place, "")
    found = list(_ANY_SPLIT_WORD.finditer(name := fold(name)))
    if not found or re.search("train.?val", name):
        return None
    before, after = name[: found[-1].start()], name[found[-1].end() :]
    rest = (word for word in _words(before or after) if word not in _FILLER_WORDS)
    return _SPLIT_WORDS[found[-1][0]], (*place, " ".join(rest))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())
