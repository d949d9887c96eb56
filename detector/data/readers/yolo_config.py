"""What describes a YOLO dataset: a YAML file, or Darknet's .data file."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detector.data.dataset import Split
from detector.data.problems import DatasetError, Kind
from detector.data.readers.documents import MAX_YAML_MIB, load_lines, load_text, load_yaml
from detector.data.readers.finder import ImageFinder
from detector.data.readers.listing import Listing
from detector.data.readers.names import class_name, fold, parts_of, split_of_folder, split_of_word
from detector.data.readers.split_lists import find_listed
from detector.data.readers.yolo_lines import Task

_USUAL_YAML_NAMES = ("data", "dataset")
_TASKS: dict[str, Task] = {
    "pose": "pose",
    "segment": "outlines",
    "obb": "outlines",
    "track": "track",
}


@dataclass(frozen=True, kw_only=True)
class YoloConfig:
    file: str = ""
    names: dict[int, str] = field(default_factory=dict)
    names_file: str = ""
    base: str = ""
    sources: list[tuple[Split, str]] = field(default_factory=list)
    """Each a folder of images, or a text file that lists images."""
    task: Task | None = None
    synthetic: bool = False

    @property
    def has_lists(self) -> bool:
        return any(source.lower().endswith(".txt") for _, source in self.sources)


def find_config(root: Path, files: Sequence[str]) -> YoloConfig | None:
    configs = []
    for file in files:
        stem, suffix = posixpath.splitext(fold(posixpath.basename(file)))
        if suffix not in (".yaml", ".yml"):
            continue
        meant = len(files) == 1 or stem in _USUAL_YAML_NAMES
        try:
            document = load_yaml(root / file)
        except DatasetError:
            if meant or "/" not in file:
                raise
            continue
        keys = document.keys() if isinstance(document, dict) else set()
        if "names" in keys or ("train" in keys and (meant or "nc" in keys)):
            configs.append(_parse(root, file, document))
        elif meant:
            raise DatasetError(root / file, "it has no `names` and no `train`. Add them.")
    return _the_one(root, configs)


def _the_one(root: Path, configs: list[YoloConfig]) -> YoloConfig | None:
    if not configs:
        return None
    depth = min(config.file.count("/") for config in configs)
    first, *others = (config for config in configs if config.file.count("/") == depth)
    for other in others:
        if (other.names, other.sources) != (first.names, first.sources):
            message = f"both {first.file} and {other.file} describe a dataset. Give the one to use."
            raise DatasetError(root, message)
    return first


def find_darknet_config(root: Path, files: Sequence[str]) -> YoloConfig | None:
    configs = []
    for file in (file for file in files if file.lower().endswith(".data")):
        with suppress(DatasetError):  # models' weights have that suffix too
            pairs = (
                line.partition("=") for line in load_text(root / file, MAX_YAML_MIB).splitlines()
            )
            values = {key.strip(): value.strip() for key, _, value in pairs}
            sources = [(s, v) for key, v in values.items() if (s := split_of_word(key)) and v]
            if "classes" in values:
                configs.append(
                    YoloConfig(file=file, names_file=values.get("names", ""), sources=sources)
                )
    return _the_one(root, configs)


def select(
    root: Path, files: Sequence[str], finder: ImageFinder, config: YoloConfig, listing: Listing
) -> list[tuple[str, Split | None]]:
    """The images that `config` puts in each split. None, if all of its paths are dead."""
    if not config.sources:
        return []
    under: dict[str, list[str]] = defaultdict(list)
    for image in finder.images:
        parts = _comparable(image)
        for depth in range(len(parts)):
            under["/".join(parts[:depth])].append(image)
    lists = {"/".join(_comparable(file)): file for file in files if file.lower().endswith(".txt")}

    selected: list[tuple[str, Split | None]] = []
    for split, source in config.sources:
        places = _places(config, source)
        if file := next((lists[place] for place in places if place in lists), None):
            for name in load_lines(root / file):
                found = find_listed(name, file, finder)
                listing.named_splits.add(split)
                if len(found) == 1:
                    selected.append((found[0], split))
                else:
                    listing.problems.append(finder.problem(name, found, file))
        elif images := next((under[place] for place in places if place in under), None):
            selected += [(image, split) for image in images]
        else:
            listing.report(Kind.unused_split, config.file, f"`{split}: {source}` leads to no image")
    return list(dict.fromkeys(selected))


def _places(config: YoloConfig, source: str) -> list[str]:
    """Where `source` may be, dropping leading folders that another computer had."""
    folder, parts = _comparable(posixpath.dirname(config.file)), _comparable(source)
    whole = _comparable(config.base) + parts
    tails = []
    for start in range(len(whole)):
        tails.append(whole[start:])
        if start >= len(whole) - len(parts) and split_of_folder(whole[start]):
            break
    if not parts:
        tails.append([])
    return ["/".join(start + tail) for start in (folder, []) for tail in tails]


def _comparable(path: str) -> list[str]:
    return [split_of_word(part) or fold(part) for part in parts_of(path)]


def _parse(root: Path, file: str, document: dict[str, Any]) -> YoloConfig:
    names = document.get("names") or {}
    names_file, names = (names, {}) if isinstance(names, str) and "." in names else ("", names)
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        index.isdecimal() and len(index) < 10 and isinstance(name, str)
        for index, name in names.items()
    ):
        raise DatasetError(root / file, "`names` must be a list, or numbers each with a name.")
    sources = []
    for key, value in document.items():
        if split := split_of_word(key):
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, str):
                    raise DatasetError(root / file, f"`{key}` must be a path or a list of paths.")
                if source not in ("", "~", "null"):
                    sources.append((split, source))
    base = document.get("path")
    return YoloConfig(
        file=file,
        names={int(index): class_name(name) for index, name in names.items()},
        names_file=names_file,
        base=base if isinstance(base, str) else "",
        sources=sources,
        task="pose" if "kpt_shape" in document else _TASKS.get(str(document.get("task"))),
        synthetic=document.get("synthetic") == "true",
    )
