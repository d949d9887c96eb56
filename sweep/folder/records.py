"""What one training leaves under `trials/`. Each group's JSON file is written last."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from blur.support.files import digest_of
from blur.support.run_folders import TRIALS
from blur.support.stored import Damaged, from_json, reading, to_json
from detector.data.dataset import Dataset, Split
from detector.detection import CocoResult
from detector.history import Checkpoint, History
from detector.metrics.coco import Evaluation, Metrics
from detector.metrics.matches import Matches
from sweep.folder.store import Store
from sweep.plan.folds import ScoredFrames

Value = TypeVar("Value")
_HISTORY, _STOPPED = "training.json", "stopped.json"
_PREDICTIONS, _MATCHES, _METRICS = _EVALUATION = ".json", ".matches.npz", ".metrics.json"
# Named like the test's own files, so that the model still counts as tested once they are gone.
_TESTED_BEFORE = "test-was-run"
_CHECKPOINTS_KEPT = 2


class Records:
    """Evaluations are filed under the split's fingerprint, so new labels never get old figures."""

    def __init__(
        self, run: Store, key: str, dataset: Dataset, scored: ScoredFrames | None, output_file: str
    ) -> None:
        """`scored` is given if the training holds out a fold. That is done with its validation."""
        self._key, self._splits, self._output = key, dataset.split_fingerprints, output_file
        self._fold_file = f"fold-{scored.fingerprint}{_MATCHES}" if scored else ""
        self._store = run.under(f"{TRIALS}/{key}")
        self._checkpoints = self._store.under("checkpoints")

    def is_trained(self) -> bool:
        return self._store.has(_HISTORY) and self._store.has(self._output)

    def is_done(self, split: Split) -> bool:
        return self.is_trained() and all(map(self._store.has, self._files(split)))

    def steps_done(self, *, of: int) -> int:
        """Without reading the checkpoints, which may yet prove damaged."""
        if self.is_trained():
            return of
        return max((int(n[:9]) for n in self._checkpoints.names() if n[:9].isdecimal()), default=0)

    def output(self) -> bytes:
        """What the training left: a model's weights, or its detections."""
        return self._store.read(self._output)

    def history(self) -> History:
        return self._read(_HISTORY, _history_of)

    def stopped_history(self) -> History | None:
        try:
            return self._read(_STOPPED, _history_of)
        except Damaged:
            return None

    def metrics(self, split: Split) -> Metrics:
        return self._read(self._file(split, _METRICS), lambda data: from_json(data, Metrics))

    def matches(self, split: Split) -> Matches:
        return self._read(self._file(split, _MATCHES), Matches.from_bytes)

    def held_out_matches(self) -> Matches:
        """On the validation split, which is followed by the fold if there is one."""
        return self._read(self._fold_file or self._file("val", _MATCHES), Matches.from_bytes)

    def predictions(self, split: Split) -> list[CocoResult]:
        name = self._file(split, _PREDICTIONS)
        return self._read(name, lambda data: from_json(data, list[CocoResult]))

    def predictions_file(self, split: Split) -> str:
        return self.name_of(self._file(split, _PREDICTIONS))

    def predictions_digest(self, split: Split) -> str:
        return digest_of(self._store.read(self._file(split, _PREDICTIONS)))[:16]

    def name_of(self, relative: str) -> str:
        """Within the run folder."""
        return f"{TRIALS}/{self._key}/{relative}"

    @contextmanager
    def local_folder(self, name: str, stand_in: Path) -> Iterator[Path]:
        """One of its folders on this machine's disk. That of a bucket is copied there and back."""
        folder, local = self._store.under(name), Store(str(stand_in))
        if folder.is_local:
            yield Path(str(folder))
            return
        folder.copy_missing_to(local)
        try:
            yield stand_in
        finally:
            for file in local.names(deep=True):
                folder.write(file, local.read(file))

    def save_training(self, output: bytes, history: History) -> None:
        self._start_anew(output, to_json(replace(history, weights_checksum=zlib.crc32(output))))

    def save_stopped(self, history: History) -> None:
        self._store.write(_STOPPED, to_json(history))

    def save_evaluation(self, split: Split, results: list[Any], evaluation: Evaluation) -> None:
        contents = to_json(results), evaluation.matches.to_bytes(), to_json(evaluation.metrics)
        for ending, data in zip(_EVALUATION, contents, strict=True):
            self._store.write(self._file(split, ending), data)

    def save_fold(self, matches: Matches) -> None:
        self._store.write(self._fold_file, matches.to_bytes())

    def discard_damaged(self, split: Split) -> None:
        """Count a training or its evaluation as not done, if its files are not as they were."""
        try:
            if self.is_trained() and self.history().weights_checksum != zlib.crc32(self.output()):
                raise Damaged
        except Damaged:
            self._store.delete(_HISTORY)
        try:
            if self.is_done(split):
                self.metrics(split)
                self.matches(split)
                self.predictions(split)
                if self._fold_file:
                    self.held_out_matches()
        except Damaged:
            for name in reversed(self._files(split)):
                self._store.delete(name)

    def copy_to(self, other: "Records") -> None:
        """Give `other` the finished files that it lacks."""
        if not self.is_trained():
            return
        history = self._store.read(_HISTORY)
        if not other.is_trained() or other._store.read(_HISTORY) != history:
            other._start_anew(self.output(), history)
        lacking = set(self._store.names()) - set(other._store.names())
        for name in sorted(lacking, key=lambda name: name.endswith(_METRICS)):
            other._store.write(name, self._store.read(name))

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        data, step = to_json(checkpoint.history) + checkpoint.snapshot, checkpoint.history.step
        name = f"{step:09}{_checksum_suffix(data)}"
        earlier = [other for other in self._checkpoints.names() if other < f"{step:09}"]
        # No fsync is needed: a checksum shows damage, and the checkpoint before is kept.
        self._checkpoints.write(name, data, durable=False)
        for old in set(self._checkpoints.names()) - {*[*earlier, name][-_CHECKPOINTS_KEPT:]}:
            self._checkpoints.delete(old)

    def newest_checkpoint(self) -> Checkpoint | None:
        """Damaged ones are deleted."""
        self._store.clear_partial_files()
        for name in reversed(self._checkpoints.names()):
            data = self._checkpoints.read(name)
            if name.endswith(_checksum_suffix(data)):
                history, _, snapshot = data.partition(b"\n")
                return Checkpoint(from_json(history, History), snapshot)
            self._checkpoints.delete(name)
        return None

    def _start_anew(self, output: bytes, history: bytes) -> None:
        """Trained a second time, the weights may differ from those that were evaluated."""
        self._store.delete(_HISTORY)
        if any(map(_is_test_file, earlier := self._store.names())):
            self._store.write(_TESTED_BEFORE, b"")
        for name in set(earlier) - {_TESTED_BEFORE}:
            self._store.delete(name)
        self._store.write(self._output, output)
        self._store.write(_HISTORY, history)
        for name in self._checkpoints.names():
            self._checkpoints.delete(name)

    def _files(self, split: Split) -> list[str]:
        of_fold = [self._fold_file] if self._fold_file else []
        return [*of_fold, *(self._file(split, ending) for ending in _EVALUATION)]

    def _file(self, split: Split, ending: str) -> str:
        return f"{split}-{self._splits[split]}{ending}"

    def _read(self, name: str, parse: Callable[[bytes], Value]) -> Value:
        with reading(f"{self._store}/{name}", "Run the sweep's command again, which redoes it."):
            return parse(self._store.read(name))


def count_tested(run: Store) -> int:
    """How many models have seen the test split, over all of a folder's sweeps."""
    files = (name.partition("/") for name in run.names(TRIALS, deep=True))
    return len({key for key, _, name in files if _is_test_file(name)})


def _history_of(data: bytes) -> History:
    if not (history := from_json(data, History)).step:
        raise ValueError
    return history


def _is_test_file(name: str) -> bool:
    return name.startswith("test-")


def _checksum_suffix(data: bytes) -> str:
    return f"-{zlib.crc32(data):08x}.ckpt"
