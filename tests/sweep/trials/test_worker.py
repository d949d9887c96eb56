"""A job's body as a plain function, with no Ray."""

import os
import resource
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from multiprocessing import get_context

import psutil
import pytest

from blur.support.errors import InputError
from blur.support.files import digest_of
from sweep.folder import RunFolder
from sweep.folder.records import count_tested
from sweep.folder.store import Store
from sweep.trials.node_files import NodeFiles
from sweep.trials.worker import work
from tests.support.plans import make_job


def records_of(job):
    return job.records_in(job.storage)


def run(job, *, stop_at=None, files=None):
    """Returns the last update, and the step of each one before."""
    updates, steps = [], []

    def report(update):
        updates.append(update)
        if update.history:
            steps.append(update.history.step)
            if update.history.step == stop_at:
                raise KeyboardInterrupt

    try:
        work(job, files or NodeFiles(), report)
    except KeyboardInterrupt:
        assert stop_at
    return updates[-1], steps


def outcome(job):
    records = records_of(job)
    history = records.history()
    return (
        digest_of(records.output()),
        records.metrics("val"),
        history.loss,
        history.val_ap,
    )


@pytest.fixture(scope="module")
def unbroken(scenes, tmp_path_factory):
    job = make_job(scenes, tmp_path_factory.mktemp("unbroken"))
    assert run(job)[0].state == "done"
    return outcome(job)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "resumes_at"),
    [(None, 14), (flip_a_bit, 12), (lambda path: os.truncate(path, 1000), 12)],
)
def test_resuming_is_exact_even_from_behind_a_damaged_checkpoint(
    scenes, tmp_path, unbroken, damage, resumes_at
):
    job = make_job(scenes, tmp_path)
    run(job, stop_at=14)
    checkpoints = sorted(tmp_path.rglob("*.ckpt"))
    assert [int(path.name[:9]) for path in checkpoints] == [12, 14]
    if damage:
        damage(checkpoints[-1])
    assert run(job)[1][0] == resumes_at
    assert outcome(job) == unbroken
    assert not list(tmp_path.rglob("*.ckpt"))


def run_with_little_memory(job):
    import_module("sweep.trainers.faster_rcnn.worker")
    limit = psutil.Process().memory_info().vms + (600 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    return run(job)


@pytest.mark.slow
def test_out_of_memory_names_the_flag_and_lowering_it_keeps_the_work(scenes, tmp_path):
    large = {"image_size": 512, "batch_size": 32, "trainable_layers": 3, "precision": "full"}
    job = make_job(scenes, tmp_path, steps=2, **large)
    job = replace(job, dataset=replace(job.dataset, splits={"val": job.dataset.splits["val"][:2]}))
    run(job, stop_at=1)
    greedy = replace(job, resources=replace(job.resources, micro_batch=32))
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # this one holds freed memory
        last, _ = fresh.submit(run_with_little_memory, greedy).result()
    assert last.state == "failed"
    assert "--micro-batch, which is 32" in last.cause
    last, steps = run(job)
    assert (last.state, steps[0]) == ("done", 1)


def test_a_node_that_lacks_the_storage_or_has_other_images_is_refused(
    scenes, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    job = make_job(shutil.copytree(scenes, tmp_path / "data"), tmp_path / "storage")
    last, _ = run(replace(job, storage=RunFolder.at(Store(str(tmp_path / "unshared")))))
    assert (last.state, "--storage" in last.cause) == ("refused", True)
    shutil.copy(*sorted((tmp_path / "data/train").iterdir())[:2])
    last, steps = run(job, files=NodeFiles(lambda digest: pytest.fail("fetched")))
    assert (last.state, steps) == ("refused", [])
    assert "synthetic_train_0002.jpg" in last.cause


def test_a_node_fetches_a_file_once_and_checks_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    asked, path = [], str(tmp_path / "absent")
    files = NodeFiles(lambda digest: asked.append(digest) or b"frame")
    assert [files.read(path, digest_of(b"frame")) for _ in range(2)] == [b"frame"] * 2
    assert len(asked) == 1
    with pytest.raises(InputError, match="changed"):
        files.read(path, digest_of(b"other"))


@pytest.mark.parametrize(
    "pattern",
    ["model.safetensors", "training.json", "val-*[0-9a-f].json", "*.npz", "*.metrics.json"],
)
def test_a_finished_trial_with_a_damaged_file_is_done_again(scenes, tmp_path, unbroken, pattern):
    job = make_job(scenes, tmp_path)
    run(job)
    records = records_of(job)
    records.discard_damaged("val")
    assert records.is_done("val")
    (path,) = tmp_path.glob(f"trials/*/{pattern}")
    os.truncate(path, path.stat().st_size // 2)
    records.discard_damaged("val")
    assert not records.is_done("val")
    assert records.is_trained() == path.name.startswith("val-")
    run(job)
    assert outcome(job) == unbroken


def test_a_model_that_is_trained_again_still_counts_as_tested(scenes, tmp_path):
    job = make_job(scenes, tmp_path, steps=1)
    run(job)
    assert count_tested(job.storage.store) == 0
    test = replace(job, split="test")
    run(test)
    for _ in range(2):
        flip_a_bit(next(tmp_path.rglob("model.safetensors")))
        records_of(job).discard_damaged("val")
        run(job)
        assert not records_of(job).is_done("test")
        assert count_tested(job.storage.store) == 1


def test_fetched_files_stay_within_the_caches_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("BLURSWEEP_CACHE_GIB", str(64 / 2**20))
    contents = {digest_of(data): data for data in (bytes([n]) * 1000 for n in range(200))}
    files = NodeFiles(contents.get)
    assert all(files.read("absent", digest) == data for digest, data in contents.items())
    assert 32 << 10 < sum(p.stat().st_size for p in tmp_path.rglob("*") if p.is_file()) < 65 << 10
