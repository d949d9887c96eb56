"""The one owner of a run's files and their names, on a disk or in S3."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blur.support.console import say
from blur.support.files import digest_of, fingerprint
from blur.support.stored import from_json, reading, to_json
from detector.data.coco_form import annotation_files, read_annotations
from detector.data.dataset import SPLITS, Dataset, Frames
from detector.data.readers import RUN_MARKER
from detector.serve.model_folder import CONFIG_FILE, WEIGHTS_FILE
from sweep.folder.records import TRIALS, Records
from sweep.folder.store import Store
from sweep.plan import Plan, Trial
from sweep.plan.folds import ScoredFrames
from sweep.scores import Scores

FORMAT = 3
RESULT, REPORT, MODEL, DATABASE = "result.json", "report.html", "model", "mlflow.db"
WINNER = "winner"
_FAILED, _ANNOTATIONS, _SELECTIONS, _EARLIER = "failed.json", "annotations", "selections", "earlier"
OWN_NAMES = {
    **dict.fromkeys(
        [RESULT, REPORT, MODEL, TRIALS, _FAILED, _ANNOTATIONS, _SELECTIONS, _EARLIER], 1
    ),
    WINNER: 3,
}
"""Each with the format from which on a run folder owns it."""
_RESTORED, _SCORES = f"{_ANNOTATIONS}/restored", f"{_ANNOTATIONS}/scores.json"
_MODEL_FILES = [f"{model}/{n}" for model in (MODEL, WINNER) for n in (WEIGHTS_FILE, CONFIG_FILE)]
# In the order of writing: whoever finds a result finds all that belongs to it.
_OUTPUTS = [
    *(f"{folder}/{split}.json" for folder in (_ANNOTATIONS, _RESTORED) for split in SPLITS),
    *(_SCORES, *_MODEL_FILES, REPORT, RESULT),
]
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

    def records(self, key: str, dataset: Dataset, scored: ScoredFrames | None = None) -> Records:
        return Records(self.store, key, dataset, scored)

    def records_of(self, trial: Trial) -> Records:
        return self.records(trial.key, trial.arm.dataset, trial.scored)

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

    def annotations(
        self, fingerprints: Mapping[str, str], root: Path, *, restored: bool = False
    ) -> Dataset:
        folder = self.outputs.under(_RESTORED if restored else _ANNOTATIONS)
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
        old = {name: self.store.read(name) for name in _OUTPUTS if self.store.has(name)}
        finding, old_finding = _finding(files), _finding(old)
        if old_finding and not finding and RESULT in old:
            self.store.write(_FAILED, files[RESULT])
            say(f"The last good result stays in {self.store}. This sweep's is in {_FAILED} there.")
            return
        changed = {n: files[n] for n in _OUTPUTS if n in files and files[n] != old.get(n)}
        with self.store.writing_together(changed):
            if old_finding and old_finding != finding:
                kept = self.store.under(f"{_EARLIER}/{old_finding}")
                for name, data in old.items():
                    kept.write(name, data)
                say(f"This replaces an earlier result, which is kept with its model in {kept}.")
                if RESULT in changed:
                    self.store.delete(RESULT)
            still_true = {REPORT} if finding == old_finding else set()
            for name in (_FAILED, *(old.keys() - files.keys() - still_true)):
                self.store.delete(name)

    def copy_selections_to(self, other: "RunFolder") -> None:
        for name in self.store.names(_SELECTIONS):
            other.store.write(f"{_SELECTIONS}/{name}", self.store.read(f"{_SELECTIONS}/{name}"))

    def save_report(self, page: str, *, pictures: bool) -> None:
        """Also remember whether it may show frames."""
        if (result := self.last_result()).get("pictures", pictures) != pictures:
            self.outputs.write(RESULT, to_json(result | {"pictures": pictures}, indent=2))
        self.outputs.write(REPORT, page.encode())

    def remove_pictures(self) -> None:
        """From its report, and from those of its earlier results."""
        earlier = {name.partition("/")[0] for name in self.store.names(_EARLIER, deep=True)}
        for outputs in (self.store, *(self.store.under(f"{_EARLIER}/{name}") for name in earlier)):
            if outputs.has(REPORT):
                page = without_pictures(outputs.read(REPORT).decode(errors="replace"))
                RunFolder(self.store, outputs).save_report(page, pictures=False)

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
    for folder, dataset in ((_ANNOTATIONS, plan.dataset), (_RESTORED, plan.restored)):
        if dataset:
            files |= {f"{folder}/{name}": data for name, data in annotation_files(dataset).items()}
    return files


def without_pictures(page: str) -> str:
    note = '<p class="note">Pictures are left out of this copy.</p>'
    is_marked = "<!--pictures-->" in page  # the reports of format 1 are not
    pictures = "<!--pictures-->.*?<!--/pictures-->" if is_marked else "<div><h4>.*?</div></div>"
    return re.sub(pictures, note, page, flags=re.DOTALL)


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
