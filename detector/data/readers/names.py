"""What the names of folders and files say about splits and roles."""

import re
import unicodedata
from functools import lru_cache

from detector.data.dataset import Split

_SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_ROLE_WORDS = frozenset(
    word + plural
    for word in ("image", "img", "jpegimage", "label", "annotation", "annot", "ann", "xml")
    for plural in ("", "s")
)
_FILLER_WORDS = _ROLE_WORDS | {"obj", "data", "set", "split"}


def fold(name: str) -> str:
    """The same for names that differ only in case, or in how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def class_name(text: str) -> str:
    """So that names which look the same are one class."""
    return unicodedata.normalize("NFC", text).strip()


def parts_of(path: str) -> list[str]:
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".", "..")]


def split_of_word(word: str) -> Split | None:
    return _SPLIT_WORDS.get(word.casefold())


@lru_cache(maxsize=4096)
def split_of_folder(folder: str) -> Split | None:
    """`valid`, `train2017` and `obj_train_data` name splits. `test tubes` does not."""
    words = [word for word in _words(folder) if word not in _FILLER_WORDS]
    return split_of_word(words[0]) if len(words) == 1 else None


def split_of_path(path: str) -> Split | None:
    """The split that the outermost such folder in a file's path names."""
    return next(filter(None, map(split_of_folder, parts_of(path)[:-1])), None)


def split_of_annotation_file(path: str) -> Split | None:
    in_name = [split for word in _words(parts_of(path)[-1]) if (split := split_of_word(word))]
    return in_name[-1] if in_name else split_of_path(path)


def is_role(folder: str) -> bool:
    """Whether a folder says only what kind of file it holds, as `images` and `labels` do."""
    return folder.casefold() in _ROLE_WORDS


def own_folders(folders: list[str]) -> list[str]:
    """Those that the user named, such as a person's, and not `images` or `train`."""
    return [folder for folder in folders if not is_role(folder) and not split_of_folder(folder)]


def plain_folders(folders: list[str]) -> tuple[str, ...]:
    """What `train/images/a` and `Annotations/train2017/A` have in common: `train`, `a`."""
    return tuple(split_of_folder(name) or fold(name) for name in folders if not is_role(name))


def natural_order(name: str) -> list[str | int]:
    """A sort key under which frame 9 comes before frame 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", name))]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())
