"""The one owner of a run's files and their names, on a disk or in S3."""

import json
import posixpath
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blur.support.console import echo
from blur.support.files import digest_of, fingerprint
from blur.support.run_folders import CONFIG_FILE, MODEL, RUN_MARKER, TRIALS, WEIGHTS_FILE
from blur.support.stored import from_json, reading, to_json
from detector.data.coco_form import annotation_files, read_annotations
from detector.data.dataset import SPLITS, Dataset, Frames
from sweep.folder.records import Records
from sweep.folder.store import Store
from sweep.plan import Plan, Trial
from sweep.plan.folds import ScoredFrames
from sweep.scores import Scores

FORMAT = 3
RESULT, REPORT, WINNER, DATABASE = "result.json", "report.html", "winner", "mlflow.db"
_FAILED, _ANNOTATIONS, _SELECTIONS, _EARLIER = "failed.json", "annotations", "selections", "earlier"
OWN_NAMES = {
    **dict.fromkeys(
        [RESULT, REPORT, MODEL, TRIALS, _FAILED, _ANNOTATIONS, _SELECTIONS, _EARLIER], 1
    ),
    WINNER: 3,
}
"""Each with the format from which on a run folder owns it."""
_SCORES = f"{_ANNOTATIONS}/scores.json"
_MODEL_FILES = [f"{model}/{n}" for model in (MODEL, WINNER) for n in (WEIGHTS_FILE, CONFIG_FILE)]
AGAIN = "Give a finished run's folder, or run the sweep's command again."

Files = Mapping[str, bytes]


@dataclass(frozen=True)
class RunFolder:
    store: Store
    outputs: Store
    """The same, unless an earlier result was opened."""

    @classmethod
    def at(cls, store: Store) -> "RunFolder":
        return cls(store, store)

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        outputs, run = Store(str(path.absolute())), path.resolve().parent.parent
        is_earlier = path.resolve().parent.name == _EARLIER and (run / RUN_MARKER).exists()
        return cls(Store(str(run)) if is_earlier else outputs, outputs)

    @property
    def path(self) -> Path:
        return Path(str(self.store))

    def with_earlier(self) -> list["RunFolder"]:
        names = {name.partition("/")[0] for name in self.store.names(_EARLIER, deep=True)}
        earlier = (self.store.under(f"{_EARLIER}/{name}") for name in sorted(names))
        return [RunFolder(self.store, outputs) for outputs in (self.store, *earlier)]

    def records(
        self, key: str, dataset: Dataset, scored: ScoredFrames | None = None, output_file: str = ""
    ) -> Records:
        """Its figures can be read without the `output_file`."""
        return Records(self.store, key, dataset, scored, output_file)

    def records_of(self, trial: Trial) -> Records:
        return self.records(trial.key, trial.arm.dataset, trial.scored, trial.training.output_file)

    def save_selection(self, frames: Frames) -> str:
        """Store which frames an arm trains on, and return the file's name."""
        data = to_json({"frames": sorted(frame.name for frame in frames)})
        self.store.write(name := f"{_SELECTIONS}/{digest_of(data)[:16]}.json", data)
        return name

    def selection(self, name: str) -> set[str]:
        with reading(f"{self.store}/{name}", AGAIN):
            data = self.store.read(name)
            if digest_of(data)[:16] not in name:
                raise ValueError
            return set(json.loads(data)["frames"])

    def result(self) -> dict[str, Any]:
        with reading(f"{self.outputs}/{RESULT}", AGAIN):
            return from_json(self.outputs.read(RESULT), dict[str, Any], newest_format=FORMAT)

    def last_result(self) -> dict[str, Any]:
        """Empty if there is none that can be read."""
        return _parsed(self.outputs.read(RESULT) if self.outputs.has(RESULT) else b"")

    def result_name(self) -> str:
        """The same for each copy of one result."""
        return fingerprint(
            [self.last_result().get(key) for key in ("trials", "verdict", "dataset")]
        )

    def annotations(self, fingerprints: Mapping[str, str], root: Path, remedy: str = "") -> Dataset:
        folder = self.outputs.under(f"{_ANNOTATIONS}/{remedy}")
        with reading(folder, AGAIN):
            documents = {split: json.loads(folder.read(f"{split}.json")) for split in fingerprints}
            dataset = read_annotations(documents, root)
            if dataset.split_fingerprints != fingerprints:
                raise ValueError
        return dataset

    def scores(self) -> list[Scores]:
        with reading(f"{self.outputs}/{_SCORES}", AGAIN):
            first, *others = from_json(self.outputs.read(_SCORES), list[Scores])
        return [first, *others]

    def save(self, files: Files) -> None:
        """Put a sweep's `output_files` in place, without losing those of an earlier one."""
        remedies = {name.rpartition("/")[0] for name in self.store.names(_ANNOTATIONS, deep=True)}
        names = _output_names(
            remedies | {name.split("/")[1] for name in files if name.count("/") > 1}
        )
        old = {name: self.store.read(name) for name in names if self.store.has(name)}
        finding, old_finding = _finding(files), _finding(old)
        if old_finding and not finding and RESULT in old:
            self.store.write(_FAILED, files[RESULT])
            echo(f"The last good result stays in {self.store}. This sweep's is in {_FAILED} there.")
            return
        changed = {n: files[n] for n in names if n in files and files[n] != old.get(n)}
        with self.store.writing_together(changed):
            if old_finding and old_finding != finding:
                kept = self.store.under(f"{_EARLIER}/{old_finding}")
                for name, data in old.items():
                    kept.write(name, data)
                echo(f"This replaces an earlier result, which is kept with its model in {kept}.")
                if RESULT in changed:
                    self.store.delete(RESULT)
            still_true = {REPORT} if finding == old_finding else set()
            for name in (_FAILED, *(old.keys() - files.keys() - still_true)):
                self.store.delete(name)

    def copy_to(self, other: "RunFolder", folder: str = _SELECTIONS) -> None:
        self.store.under(folder).copy_missing_to(other.store.under(folder))

    def save_report(self, page: str, *, pictures: bool) -> None:
        """Also remember whether it may show frames."""
        if (result := self.last_result()).get("pictures", pictures) != pictures:
            self.outputs.write(RESULT, to_json(result | {"pictures": pictures}, indent=2))
        self.outputs.write(REPORT, page.encode())

    @contextmanager
    def probe(self) -> Iterator[str]:
        """A new file, which a node sees only if it shares this folder."""
        for name in self.store.names(TRIALS):
            if name.startswith("probe-"):  # left by a killed driver
                self.store.delete(f"{TRIALS}/{name}")
        self.store.write(name := f"{TRIALS}/probe-{uuid.uuid4().hex}", b"")
        try:
            yield name
        finally:
            with suppress(OSError):
                self.store.delete(name)


def output_files(result: bytes, plan: Plan, scored: Sequence[Scores]) -> dict[str, bytes]:
    """All but the models and the report."""
    files = {RESULT: result, _SCORES: to_json(scored)}
    for remedy, dataset in ({"": plan.dataset} | plan.remedy_frames).items():
        for name, data in annotation_files(dataset).items():
            files[posixpath.join(_ANNOTATIONS, remedy, name)] = data
    return files


def _output_names(remedies: Iterable[str]) -> list[str]:
    """In the order of writing: whoever finds a result finds all that belongs to it."""
    folders = (posixpath.join(_ANNOTATIONS, remedy) for remedy in sorted({"", *remedies}))
    splits = (f"{folder.rstrip('/')}/{split}.json" for folder in folders for split in SPLITS)
    return [*splits, _SCORES, *_MODEL_FILES, REPORT, RESULT]


def _finding(files: Files) -> str | None:
    """A name for what a sweep found, whatever command found it. None if it named no winner."""
    result = _parsed(files.get(RESULT, b""))
    model = [digest_of(files[name]) for name in _MODEL_FILES if name in files]
    if not model and not result.get("best"):
        return None
    try:
        trials = [[t.get(key) for key in ("bt", "training", "val")] for t in result["trials"]]
        verdict = [result["verdict"].get(key) for key in ("finding", "settled", "gain", "interval")]
        return fingerprint([model, trials, verdict, result["dataset"]["fingerprint"]])[:8]
    except (KeyError, TypeError, AttributeError):  # a damaged result is kept too
        return fingerprint(model)[:8]


def _parsed(result: bytes) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(result))
    return {}
