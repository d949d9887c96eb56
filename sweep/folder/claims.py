"""Whose a folder is. A sweep writes only in one that is free, or that carries its own marker."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from blur.support.console import echo
from blur.support.errors import InputError
from blur.support.files import fingerprint
from blur.support.run_folders import RUN_MARKER, TRIALS
from blur.support.stored import Damaged, from_json, reading, to_json
from detector.data.loading import Checked
from sweep.folder import FORMAT, OWN_NAMES, RunFolder
from sweep.folder.store import Store
from sweep.options import Sweep, without_secrets
from sweep.plan import Plan

# At another path, a dataset is the same one if it still holds most of a sample of its images.
_SAMPLE, _SAME_SHARE = 200, 0.75


class Marker(Struct, frozen=True, kw_only=True):
    """run.json."""

    format: int
    id: str
    """What MLflow and `--storage` know the folder by. A copy of it gets another."""
    data: str
    sample: list[str]
    recipe: dict[str, Any]
    training_version: int = 0
    number_types: list[str] = []
    plan: str = ""
    path: str = ""
    inode: int = 0
    """The folder's, which moving keeps and copying does not."""
    copies: list[Store] = []
    """The other places that hold its report."""


def read_marker(folder: RunFolder) -> Marker | None:
    if not folder.store.has(RUN_MARKER):
        return None
    with reading(f"{folder.store}/{RUN_MARKER}", "If this is a run's folder, delete that file."):
        return from_json(folder.store.read(RUN_MARKER), Marker, newest_format=FORMAT)


class Folders(NamedTuple):
    run: RunFolder
    storage: RunFolder
    """The same, without `--storage`."""


@contextmanager
def claim(path: Path, sweep: Sweep, checked: Checked, plan: Plan) -> Iterator[Folders]:
    """Hold a run folder for one sweep, unless it is another's. A dry run only looks."""
    folder = RunFolder.at(Store(str(path)))
    marker, has_trials = read_marker(folder), any(path.glob(f"{TRIALS}/*/training.json"))
    held_since = marker.format if marker else FORMAT if has_trials else 0
    if not held_since:
        checked.refuse_inside(path, "--out")
    taken = (name for name, since in OWN_NAMES.items() if since > held_since)
    if path.is_file() or any(os.path.lexists(path / name) for name in taken):
        raise InputError(f"{path} holds files that a run would overwrite. Give another --out.")
    if sweep.dry_run:
        ours = _next_marker(folder, checked, plan)
        stored = _storage_of_this_run(sweep.compute.storage_place, ours, folder, plan)
        yield Folders(folder, RunFolder.at(stored) if stored else folder)
        return
    try:
        lock = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another sweep is running in {path}. Wait, or give another --out."
        ) from None
    with lock:
        folder.store.write(RUN_MARKER, to_json(_next_marker(folder, checked, plan), indent=2))
        (path / TRIALS).mkdir(exist_ok=True)
        folder.store.clear_partial_files()
        try:
            yield Folders(
                folder, _claim_storage(sweep.compute.storage_place, folder, checked, plan)
            )
        except KeyboardInterrupt:
            echo(f"What is done so far is kept in {path}. To go on, run the same command again.")
            raise


def _next_marker(folder: RunFolder, checked: Checked, plan: Plan) -> Marker:
    was, path, owner = _own_marker(folder), folder.path, plan.trainer.owner
    marker = Marker(
        format=FORMAT,
        id=was.id if was else uuid.uuid4().hex,
        data=os.path.realpath(checked.path),
        sample=sorted(plan.dataset.digests)[:_SAMPLE],
        recipe=owner.recipe,
        training_version=owner.version,
        number_types=owner.number_types,
        plan=fingerprint([plan.dataset.fingerprint, [trial.key for trial in plan.trials]]),
        path=os.path.realpath(path),
        inode=path.stat().st_ino if path.exists() else 0,
        copies=was.copies if was else [],
    )
    if was and folder.store.names(TRIALS, deep=True):
        if other := _other(was, marker, plan):
            raise InputError(f"{path} belongs to {other}")
        if why := _why_anew(was, marker):
            echo(
                f"The trainings in {path} were made {why}, and cannot be compared with new ones. "
                "So this sweep trains anew. They are kept, and so is their result."
            )
    return marker


def _claim_storage(location: str, folder: RunFolder, checked: Checked, plan: Plan) -> RunFolder:
    """The run's folder in `--storage`: under its own name, or with a suffix if that is taken."""
    if not location:
        return folder
    ours, places = marker_of(folder), _places_in(location, folder)
    try:
        store = _storage_of_this_run(location, ours, folder, plan)
        store = store or next((p for p in places if p.is_vacant()), None)
        if store is None:
            raise InputError(f"{places[0]} and {places[1]} are taken. Give another --storage.")
        if store.is_local and os.path.realpath(str(store)) == ours.path:
            return folder
        if store.is_local:
            checked.refuse_inside(Path(str(store)), "--storage")
        store.write(RUN_MARKER, to_json(ours, indent=2))
    except OSError as error:
        raise InputError(f"--storage {places[0]} cannot be written to: {error}") from error
    if store != places[0]:
        echo(f"{places[0]} holds something else, so this run is stored in {store}.")
    note_copy(folder, Store(without_secrets(store.location), store.folder))
    return RunFolder.at(store)


def _storage_of_this_run(
    location: str, ours: Marker, folder: RunFolder, plan: Plan
) -> Store | None:
    places = _places_in(location, folder) if location else []
    return next((place for place in places if _holds_this_run(place, ours, plan)), None)


def _places_in(location: str, folder: RunFolder) -> list[Store]:
    if "://" not in location:
        location = os.path.realpath(os.path.expanduser(location))
    elif not location.startswith("s3://"):
        raise InputError(f"--storage {without_secrets(location)}: give a folder or s3://...")
    name, suffix = folder.path.name, fingerprint(os.path.realpath(folder.path))[:6]
    return [Store(location, name), Store(location, f"{name}-{suffix}")]


def note_copy(folder: RunFolder, copy: Store) -> None:
    if copy not in (marker := marker_of(folder)).copies:
        noted = replace(marker, copies=[*marker.copies, copy])
        folder.store.write(RUN_MARKER, to_json(noted, indent=2))


def copies_of(folder: RunFolder) -> list[Store]:
    return marker.copies if (marker := _own_marker(folder)) else []


def marker_of(folder: RunFolder) -> Marker:
    marker = read_marker(folder)
    assert marker, "the folder is claimed"
    return marker


def _own_marker(folder: RunFolder) -> Marker | None:
    """Without any hold on what another folder logged and stored, if this one is a copy of it."""
    marker, path = read_marker(folder), folder.path
    if not marker or marker.path == os.path.realpath(path) or marker.inode == path.stat().st_ino:
        return marker
    return replace(marker, id=uuid.uuid4().hex, copies=[])


def _holds_this_run(store: Store, ours: Marker, plan: Plan) -> bool:
    """On a new cluster the same command has a new run folder, and goes on from the old one's."""
    with suppress(Damaged):
        if theirs := read_marker(RunFolder.at(store)):
            is_same_command = theirs.plan == ours.plan or theirs.path in (ours.path, "")
            return theirs.id == ours.id or (is_same_command and not _other(theirs, ours, plan))
    return False


def _why_anew(was: Marker, now: Marker) -> str | None:
    if was.training_version != now.training_version:
        return "by another trainer, or by another version of the training code"
    if now.number_types and set(was.number_types).isdisjoint(now.number_types):
        return f"in {' and '.join(was.number_types)}, and not in {' or '.join(now.number_types)}"
    if changes := _recipe_changes(was, now):
        return f"by an earlier release, with another recipe ({changes})"
    return None


def _other(was: Marker, now: Marker, plan: Plan) -> str | None:
    """The other dataset or recipe that a folder belongs to, in words."""
    shared = len(plan.dataset.digests.intersection(was.sample)) / max(1, len(was.sample))
    if was.data != now.data and shared < _SAME_SHARE:
        return (
            f"the dataset {was.data}, and {now.data} holds only {shared:.0%} of its images. "
            "Give another --out."
        )
    if (was.format, was.training_version) != (now.format, now.training_version):
        return None  # its presets may have differed too
    changes = _recipe_changes(was, now)
    remedy = "Give another --out, or compare recipes in one run with --vary."
    return f"another recipe ({changes}). {remedy}" if changes else None


def _recipe_changes(was: Marker, now: Marker) -> str:
    return "; ".join(
        f"{name} {was.recipe.get(name, 'unset')} there, {now.recipe.get(name, 'unset')} here"
        for name in was.recipe | now.recipe
        if was.recipe.get(name) != now.recipe.get(name)
    )
