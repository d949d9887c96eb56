"""What one training leaves under `trials/`. Each group's JSON file is written last."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple
from zipfile import BadZipFile

from detector.metrics.coco import Evaluation, Metrics
from detector.metrics.matches import Matches
from sweep.store import Store

_CHECKPOINTS_KEPT = 2
# Named like the test's own files, so that `tells_of_a_test` counts it once they are gone.
_TESTED_BEFORE = "test-was-run"


@dataclass(kw_only=True)
class History:
    """A training's curves so far, as [step, value] pairs."""

    step: int = 0
    loss: list[list[float]] = field(default_factory=list)
    """Each the mean since the point before."""
    recent_losses: list[float] = field(default_factory=list)
    val_ap: dict[str, list[list[float]]] = field(default_factory=dict)
    """By the validation split's fingerprint, since its labels may be corrected later."""
    seconds: float = 0.0
    """Spent in training and evaluating."""
    device: str = ""
    host: str = ""
    weights_checksum: int | None = None
    """Set once training has ended."""


class SplitKey(NamedTuple):
    split: str
    fingerprint: str


class Records:
    def __init__(self, store: Store, training_key: str) -> None:
        self._store = store
        self.folder = f"trials/{training_key}"
        self._weights = f"{self.folder}/model.safetensors"
        self._history = f"{self.folder}/training.json"
        self._stopped = f"{self.folder}/stopped.json"
        self._checkpoints = f"{self.folder}/checkpoints"

    def is_trained(self) -> bool:
        return self._store.has(self._history) and self._store.has(self._weights)

    def is_done(self, split: SplitKey) -> bool:
        return self.is_trained() and all(map(self._store.has, self._evaluation_files(split)))

    def weights(self) -> bytes:
        return self._store.read(self._weights)

    def history(self) -> History:
        return History(**json.loads(self._store.read(self._history)))

    def save_training(self, weights: bytes, history: History) -> None:
        # Trained a second time, the weights may differ from those that were evaluated.
        self._store.delete(self._history)
        earlier = set(self._store.names(self.folder)) - {_TESTED_BEFORE}
        if any(map(tells_of_a_test, earlier)):
            self._store.write(f"{self.folder}/{_TESTED_BEFORE}", b"")
        for name in earlier:
            self._store.delete(f"{self.folder}/{name}")
        self._store.write(self._weights, weights)
        ended = replace(history, weights_checksum=zlib.crc32(weights))
        self._store.write(self._history, _json(asdict(ended)))
        self._delete_checkpoints(but=[])

    def discard_damaged(self, split: SplitKey) -> None:
        """Count a training or its evaluation as not done, if its files are not as they were."""
        try:
            if self.is_trained() and self.history().weights_checksum != zlib.crc32(self.weights()):
                self._store.delete(self._history)
        except (ValueError, TypeError):
            self._store.delete(self._history)
        try:
            if self.is_done(split):
                self.evaluation(split)
                json.loads(self._store.read(self.predictions_file(split)))
        except (ValueError, EOFError, BadZipFile, zlib.error):
            for name in reversed(self._evaluation_files(split)):
                self._store.delete(name)

    def predictions_file(self, split: SplitKey) -> str:
        return self._evaluation_files(split)[0]

    def evaluation(self, split: SplitKey) -> Evaluation:
        matches = self._store.read(self._evaluation_files(split)[1])
        return Evaluation(self.metrics(split), Matches.from_bytes(matches))

    def metrics(self, split: SplitKey) -> Metrics:
        return json.loads(self._store.read(self._evaluation_files(split)[2]))

    def save_evaluation(self, split: SplitKey, results: list[Any], evaluation: Evaluation) -> None:
        contents = _json(results), evaluation.matches.to_bytes(), _json(evaluation.metrics)
        for name, data in zip(self._evaluation_files(split), contents, strict=True):
            self._store.write(name, data)

    def stopped_history(self) -> History | None:
        if not self._store.has(self._stopped):
            return None
        return History(**json.loads(self._store.read(self._stopped)))

    def save_stopped(self, history: History) -> None:
        self._store.write(self._stopped, _json(asdict(history)))

    def copy_to(self, other: "Records") -> None:
        """Give `other` the finished files that it lacks."""
        if not self.is_trained():
            return
        if not other.is_trained() or other.history() != self.history():
            other.save_training(self.weights(), self.history())
        lacking = set(self._store.names(self.folder)) - set(other._store.names(self.folder))
        for name in sorted(lacking, key=lambda name: name.endswith(".metrics.json")):
            other._store.write(f"{self.folder}/{name}", self._store.read(f"{self.folder}/{name}"))

    def save_checkpoint(self, history: History, snapshot: bytes) -> None:
        data = _json(asdict(history)) + b"\n" + snapshot
        name = _checkpoint_name(history.step, data)
        earlier = [other for other in self._store.names(self._checkpoints) if other < name[:9]]
        # No need to wait for the disk: the checksum tells, and the one before is kept.
        self._store.write(f"{self._checkpoints}/{name}", data, durable=False)
        self._delete_checkpoints(but=[*earlier, name][-_CHECKPOINTS_KEPT:])

    def checkpoints(self) -> Iterator[tuple[History, bytes]]:
        """The sound checkpoints, newest first. Damaged ones are deleted."""
        self._store.clear_partial_files(self.folder)
        for name in reversed(self._store.names(self._checkpoints)):
            data = self._store.read(f"{self._checkpoints}/{name}")
            if name[9:] == _checkpoint_name(0, data)[9:]:
                history, _, snapshot = data.partition(b"\n")
                yield History(**json.loads(history)), snapshot
            else:
                self._store.delete(f"{self._checkpoints}/{name}")

    def _delete_checkpoints(self, *, but: list[str]) -> None:
        for name in self._store.names(self._checkpoints):
            if name not in but:
                self._store.delete(f"{self._checkpoints}/{name}")

    def _evaluation_files(self, split: SplitKey) -> list[str]:
        stem = f"{self.folder}/{split.split}-{split.fingerprint}"
        return [f"{stem}.json", f"{stem}.matches.npz", f"{stem}.metrics.json"]


def tells_of_a_test(file_name: str) -> bool:
    return file_name.startswith("test-")


def _checkpoint_name(step: int, data: bytes) -> str:
    return f"{step:09}-{zlib.crc32(data):08x}.ckpt"


def _json(value: object) -> bytes:
    return json.dumps(value).encode()
