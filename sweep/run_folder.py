"""The run folder: whose it is, and who holds it now."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from blur.support.errors import InputError
from blur.support.files import fingerprint, write_json
from detector.data.dataset import Dataset
from detector.data.readers import RUN_MARKER, dataset_folder
from sweep.records import Records, tells_of_a_test
from sweep.store import Store

FORMAT = 1
_LOCK = ".lock"
# At another path, a dataset is the same one if it still holds most of a sample of its images.
_SAMPLE, _SAME_SHARE = 200, 0.75


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def records(self, training_key: str) -> Records:
        return Records(Store(self.path), training_key)

    @property
    def id(self) -> str:
        return str(self.read(RUN_MARKER)["id"])

    @property
    def tested_models(self) -> int:
        """How many models have seen the test split, over all of this folder's sweeps."""
        return len({p.parent for p in self.path.glob("trials/*/*") if tells_of_a_test(p.name)})

    def read(self, name: str) -> dict[str, Any]:
        path = self.path / name
        try:
            document = json.loads(path.read_bytes())
            version = document["format"]
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} has no {name}. Give a finished run's folder.") from None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged, or not blursweep's. Restore or delete it."
            ) from error
        if version != FORMAT:
            raise InputError(f"{path} has format {version}. Upgrade blursweep to read it.")
        return dict(document)

    @contextmanager
    def claim(self, data: Path, dataset: Dataset, recipe: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for one sweep, unless it is in use or belongs to something else."""
        self._refuse_if_foreign()
        (self.path / "trials").mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another sweep is running in {self.path}. Wait for it, or give another --out."
            ) from None
        with lock:
            digests = {frame.digest for frames in dataset.splits.values() for frame in frames}
            earlier = self.read(RUN_MARKER) if (self.path / RUN_MARKER).exists() else {}
            identity = {
                "format": FORMAT,
                "id": earlier.get("id") or uuid.uuid4().hex,
                "data": os.path.realpath(data),
                "sample": sorted(digests)[:_SAMPLE],
                "recipe": recipe,
            }
            if earlier and any(path.is_file() for path in self.path.glob("trials/**/*")):
                self._refuse_if_different(earlier, identity, digests)
            write_json(self.path / RUN_MARKER, identity, indent=2)
            Store(self.path).clear_partial_files("")
            yield

    def _refuse_if_foreign(self) -> None:
        if not self.path.exists() or (self.path / RUN_MARKER).exists():
            return
        ours = {"annotations", "model", "result.json", "report.html"}
        if not self.path.is_dir() or (ours & set(os.listdir(self.path)) and not self._has_trials()):
            raise InputError(
                f"{self.path} holds files that a run would overwrite. Give --out a new folder."
            )

    def _has_trials(self) -> bool:
        return any(self.path.glob("trials/*/training.json"))

    def _refuse_if_different(
        self, was: dict[str, Any], now: dict[str, Any], digests: set[str]
    ) -> None:
        shared = len(digests.intersection(was["sample"])) / len(was["sample"])
        if was["data"] != now["data"] and shared < _SAME_SHARE:
            raise InputError(
                f"{self.path} belongs to the dataset {was['data']}, and {now['data']} holds only "
                f"{shared:.0%} of its images. Give another --out."
            )
        changes = [
            f"{name} {was['recipe'].get(name)} there, {value} here"
            for name, value in now["recipe"].items()
            if was["recipe"].get(name) != value
        ]
        if changes:
            raise InputError(
                f"{self.path} belongs to another recipe ({'; '.join(changes)}). "
                "Give another --out, or compare recipes in one run with --vary."
            )


def default_folder(data: Path, preset: str, settings: object) -> Path:
    name = re.sub(r"[^\w.-]+", "-", dataset_folder(data).name)[:60].strip(".-") or "data"
    return Path("runs", f"{name}-{preset}-{fingerprint([os.path.realpath(data), settings])[:6]}")
