"""Leaving the outputs in `--storage`, where they outlive the cluster."""

import os

from blur.support.command import say
from blur.support.errors import InputError
from detector.data.readers import RUN_MARKER
from sweep.options import Compute
from sweep.result import REPORT_FILE, RESULT_FILE
from sweep.run_folder import RunFolder
from sweep.store import Store
from sweep.tracking.store import TrackingStore


def open_storage(compute: Compute, folder: RunFolder) -> Store:
    """Each run has its own folder there, named as the run folder is."""
    location = compute.storage or os.environ.get("SWEEP_STORAGE")
    if not location:
        return Store(folder.path)
    storage = Store(location, folder.path.name)
    try:
        storage.write(RUN_MARKER, (folder.path / RUN_MARKER).read_bytes())
    except OSError as error:
        raise InputError(f"--storage {storage} cannot be written to: {error}") from error
    return storage


def publish(folder: RunFolder, storage: Store, tracking: TrackingStore) -> None:
    if os.path.realpath(str(storage)) == os.path.realpath(folder.path):
        return
    storage.delete(RESULT_FILE)
    names = [f"annotations/{split}.json" for split in ("train", "val", "test")]
    for name in [*names, "model/model.safetensors", "model/config.json", REPORT_FILE, RESULT_FILE]:
        if (folder.path / name).exists():
            storage.write(name, (folder.path / name).read_bytes())
        else:
            storage.delete(name)
    if (database := tracking.copy_of_database()) is not None:
        storage.write("mlflow.db", database)
    say(f"A copy of the run folder{' and of mlflow.db' * bool(database)} is in {storage}.")
