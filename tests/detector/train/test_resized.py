import errno
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from blur.support.files import atomic_file
from detector.recipe import Architecture
from detector.train import resized
from tests.support.exports import check

FRAME_BYTES = 64 * 64 * 3


@pytest.fixture
def cache(scenes, tmp_path, monkeypatch):
    frames, read = check(scenes).usable().splits["train"], []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def bytes_of(frame):
        read.append(frame)
        return (scenes / frame.name).read_bytes()

    def files():
        return [path for path in tmp_path.glob("blursweep/resized-*/**/*") if path.is_file()]

    images = resized.ResizedImages(bytes_of, Architecture(image_size=64))
    return SimpleNamespace(images=images, frames=frames, read=read, files=files)


@pytest.mark.parametrize("damage", ["zeroed", "zeroed behind its header", "cut", "another's"])
def test_a_damaged_file_is_not_trained_on(cache, damage):
    first, second = frames = cache.frames[:2]
    right = cache.images(first)
    cache.images.prepare(frames)
    cache.read.clear()
    assert np.array_equal(cache.images(first), right) and not cache.read
    path, other = ({p.name: p for p in cache.files()}[frame.digest] for frame in (first, second))
    data = path.read_bytes()
    path.write_bytes(
        {
            "zeroed": bytes(len(data)),
            "zeroed behind its header": data[:200].ljust(len(data), b"\0"),
            "cut": data[:-1],
            "another's": other.read_bytes(),
        }[damage]
    )
    assert np.array_equal(cache.images(first), right)


def test_it_keeps_to_its_cap_and_evicts_what_was_used_longest_ago(cache, monkeypatch):
    cap = 20 * FRAME_BYTES
    monkeypatch.setenv("BLURSWEEP_CACHE_GIB", str(cap / 2**30))
    oldest, older, new = cache.frames[:6], cache.frames[6:12], cache.frames[12:20]
    for frames in (older, oldest):
        cache.images.prepare(frames)
    for path in cache.files():
        os.utime(path, (0, 0))
    for frames in (older, new):
        cache.images.prepare(frames)
    names = {path.name for path in cache.files()}
    assert {f.digest for f in older + new} <= names and not {f.digest for f in oldest} <= names

    cache.read.clear()
    cache.images.prepare(cache.frames)
    assert {frame.digest for frame in cache.read} == {f.digest for f in cache.frames} - names
    assert 0.8 * cap < sum(path.stat().st_size for path in cache.files()) <= cap


def test_it_leaves_half_of_the_free_room(cache, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20 * FRAME_BYTES))
    cache.images.prepare(cache.frames)
    assert 5 < len(cache.files()) <= 10


def test_at_a_quota_it_gives_room_back(cache, monkeypatch):
    def within_quota(*arguments, **options):
        if len(cache.files()) >= 20:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        return atomic_file(*arguments, **options)

    monkeypatch.setattr("blur.support.disk_cache.atomic_file", within_quota)
    cache.images.prepare(cache.frames)
    assert 5 < len(cache.files()) <= 11


def test_other_users_cannot_read_it(cache, tmp_path):
    cache.images.prepare(cache.frames[:1])
    paths = [tmp_path / "blursweep", *cache.files()]
    assert [path.stat().st_mode & 0o077 for path in paths] == [0, 0]
