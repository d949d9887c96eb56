"""A user's command on a node: laying out its frames, running it, and checking what it leaves."""

import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blur.support.console import duration
from blur.support.errors import InputError, WorkError, listed
from blur.support.stored import from_json, to_json
from detector.data.dataset import Frame, Frames
from detector.data.detections import Found, as_results, cut_off_note, read_trainers_output
from detector.detection import CocoResult
from detector.history import History
from sweep.folder.records import Records
from sweep.trainers.command.layout import lay_out_data, lay_out_frames
from sweep.trainers.command.process import last_lines, run_logged
from sweep.trainers.command.training import CommandTraining
from sweep.trials.job import Job, Report, Update
from sweep.trials.node_files import NodeFiles
from sweep.trials.trained import Trained

_KEPT = "command"
OUT, LOG = f"{_KEPT}/out", f"{_KEPT}/log.txt"


class _Detections(Trained):
    def __init__(self, job: Job, found: Found) -> None:
        self._category_ids, self._found = job.dataset.category_ids, found

    def detect(self, frames: Frames) -> Iterator[CocoResult]:
        return as_results(self._found, frames, self._category_ids)


@contextmanager
def trained(job: Job, files: NodeFiles, report: Report) -> Iterator[Trained]:
    records = job.records_in(job.storage)
    if not records.is_trained():
        with _scratch() as scratch, records.local_folder(_KEPT, scratch / _KEPT) as kept:
            found, history = _run(job, files, report, records, scratch, kept)
        records.save_training(to_json(found), history)
    report(Update("running", records.history()))
    yield _Detections(job, from_json(records.output(), Found))


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="blursweep-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _run(
    job: Job, files: NodeFiles, report: Report, records: Records, scratch: Path, kept: Path
) -> tuple[Found, History]:
    training, host, began = job.training, socket.gethostname(), time.monotonic()
    assert isinstance(training, CommandTraining)

    def path_of(frame: Frame) -> str:
        return files.path_of(f"{job.dataset.root}/{frame.name}", frame.digest, scratch / "fetched")

    def meanwhile() -> None:
        status = f"running on {host} for {duration(time.monotonic() - began)}"
        report(Update("running", History(host=host), status=status))

    out, log = kept.parent / OUT, kept.parent / LOG
    out.mkdir(parents=True, exist_ok=True)
    lay_out_data(scratch / "data", training.frames, training.category_ids, path_of)
    lay_out_frames(scratch / "frames", training.scored, path_of)
    places = {"data": scratch / "data", "frames": scratch / "frames", "out": out}
    values = places | {"seed": training.seed, "epochs": training.epochs}
    command = training.command
    words = command.filled(values, _fetch_named_files(training, files, scratch / "named"))
    folder = command.folder if os.path.isdir(command.folder) else str(scratch)
    try:
        status = run_logged(words, folder, _environment(job), log, meanwhile)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{words[0]} cannot be started on {host}: {error.strerror}.") from error
    try:
        if status:
            raise ValueError(f"ended with status {status}")
        found = read_trainers_output(out, training.scored, training.category_ids)
    except ValueError as error:
        lines = listed(last_lines(log)).replace("\n", "\n  ")
        where = f"{job.storage.store}/{records.name_of(LOG)}"
        raise WorkError(f"The trainer {error}. Its log is {where}.{lines}") from error
    return found, History(
        step=training.steps,
        seconds=time.monotonic() - began,
        host=host,
        device="GPU" if job.resources.gpus else "CPU",
        warnings=list(cut_off_note(found)),
    )


def _fetch_named_files(training: CommandTraining, files: NodeFiles, folder: Path) -> dict[str, str]:
    """Those that this node lacks are put side by side, as they were, under their own names."""
    moved = {}
    for written, path, digest in training.command.files:
        data = files.read(path, digest)  # which refuses one that was edited meanwhile
        if not os.path.exists(path):
            (copy := folder / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
            copy.chmod(0o700)
            moved[written] = str(copy)
        elif not os.path.isdir(training.command.folder):
            moved[written] = path
    return moved


def _environment(job: Job) -> dict[str, str]:
    """Ray has named the trial's GPU, but leaves all in view of a trial that has none."""
    limits = {"OMP_NUM_THREADS": str(job.resources.cpus), "PYTHONUNBUFFERED": "1"}
    return dict(os.environ) | limits | ({} if job.resources.gpus else {"CUDA_VISIBLE_DEVICES": ""})
