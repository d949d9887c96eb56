"""One run of a user's command, and the command itself."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from blur.support.errors import InputError
from blur.support.files import digest_of, fingerprint
from detector.data.dataset import Frames
from sweep.plan.trainer import Settings, Training

# Raise this whenever a command would be given something else for the same trial.
CONTRACT_VERSION = 1
_PLACEHOLDER = re.compile(r"\{(data|frames|seed|epochs|out)\}")
_NEEDED = ("data", "frames", "out")


class NamedFile(NamedTuple):
    written: str
    """As the command has it."""
    path: str
    digest: str


class Command(NamedTuple):
    words: tuple[str, ...]
    folder: str
    """Where it was given, and where it runs if a node has that folder."""
    files: tuple[NamedFile, ...]

    @classmethod
    def parse(cls, text: str) -> "Command":
        try:
            words = tuple(map(os.path.expanduser, shlex.split(text)))
        except ValueError as error:
            raise InputError(f"--trainer cannot be split into words: {error}.") from error
        command = cls(words, os.getcwd(), tuple(filter(None, map(_file_in, words))))
        if lacking := [f"{{{name}}}" for name in _NEEDED if not command.has(name)]:
            raise InputError(
                f"--trainer lacks {' and '.join(lacking)}. Give a command such as "
                "'python train.py {data} {frames} {seed} {out}'."
            )
        if not shutil.which(words[0]):
            raise InputError(f"--trainer begins with {words[0]}, which is no program here.")
        return command

    def __str__(self) -> str:
        return " ".join(w if _PLACEHOLDER.fullmatch(w) else shlex.quote(w) for w in self.words)

    def has(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.words)

    def filled(self, values: Mapping[str, object], moved: Mapping[str, str]) -> list[str]:
        """`moved` has the path of each named file that lies elsewhere on this node."""

        def fill(word: str) -> str:
            flag, value = _flag_and_value(word)
            if value in moved:
                return flag + moved[value]
            return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), word)

        return list(map(fill, self.words))


@dataclass(frozen=True, kw_only=True)
class CommandTraining(Training):
    command: Command
    category_ids: Mapping[str, int]
    epochs: int | None
    scored: Frames
    """Those of `{frames}`. It detects only once, so other ones make it another training."""
    output_file: ClassVar[str] = "detections.json"

    @property
    def key(self) -> str:
        command = [self.command.words, [file.digest for file in self.command.files]]
        frames = [(frame.digest, frame.boxes) for frame in self.frames]
        given = [self.seed, self.epochs, list(self.category_ids.items()), frames]
        return fingerprint(
            [CONTRACT_VERSION, command, given, sorted({f.digest for f in self.scored})]
        )

    @property
    def settings(self) -> Settings:
        return {"trainer": str(self.command)}

    @property
    def length(self) -> dict[str, int]:
        return {"epochs": self.epochs} if self.epochs else {}

    @property
    def files(self) -> dict[str, str]:
        return {file.digest: file.path for file in self.command.files}


def _flag_and_value(word: str) -> tuple[str, str]:
    """Of `--config=a.yaml` or `model=a.yaml`."""
    flag = re.match(r"([-\w.]+=)?", word)
    assert flag
    return flag[0], word[flag.end() :]


def _file_in(word: str) -> NamedFile | None:
    if not os.path.isfile(written := _flag_and_value(word)[1]):
        return None
    return NamedFile(written, os.path.abspath(written), digest_of(Path(written).read_bytes()))
