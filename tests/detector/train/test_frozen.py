"""Remembering the frozen stages' output."""

from dataclasses import replace

import pytest
import torch

from benchmarks.stock import random_samples
from blur.support.disk_cache import ArrayCache
from detector.model.batch import collate
from detector.model.build import build_model
from detector.model.network import Network
from detector.recipe import PRESETS
from detector.train.fit import fit
from detector.train.frozen import FrozenStages, room_for_frozen
from detector.train.resized import ResizedImages
from detector.train.trainer import Trainer
from detector.train.training import Training
from tests.support.commands import TINY
from tests.support.exports import check

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def tiny(**changes):
    return PRESETS["quick"].changed(**TINY | {"trainable_layers": 1} | changes)


@pytest.mark.parametrize(("trainable", "finest"), [(0, 3), (1, 3), (2, 3), (1, 4), (2, 4)])
def test_what_is_recalled_is_what_these_weights_give(trainable, finest):
    recipe = tiny(trainable_layers=trainable, finest_level=finest, precision="full")
    for seed, sizes in ((0, [(64, 90), (40, 64)]), (1, [(64, 90)]), (1, [(64, 90), (100, 64)])):
        network = Trainer(recipe, classes=2, seed=seed, weights=None, device=CPU).network
        batch = collate(random_samples(sizes, boxes=[1] * len(sizes)))
        plain = network.features(batch)
        network.cached_stages = FrozenStages(network, recipe, ArrayCache())
        for _ in ("computed", "recalled"):
            torch.testing.assert_close(network.features(batch), plain, atol=1e-4, rtol=1e-4)


def test_it_changes_no_bit_and_a_second_training_runs_no_frozen_stage(
    scenes, tmp_path, monkeypatch
):
    frames, recipe = check(scenes).usable().splits["train"][:4], tiny()
    load = ResizedImages(lambda frame: (scenes / frame.name).read_bytes(), recipe)
    classes = ["beverage", "food"]
    training = Training(
        frames=frames, classes=classes, recipe=recipe, weights=None, steps=9, seed=0
    )

    def trained(cache):
        return fit(training, load, device=CPU, micro_batch=2, cache=cache)[0].model.state_dict()

    without, cold = trained(None), trained(load.cache)
    monkeypatch.delattr(Network, "stages")
    torch.testing.assert_close([cold, trained(load.cache)], [without] * 2, atol=0, rtol=0)
    stored = sum(path.stat().st_size for path in tmp_path.glob("*/resized-*/frozen/*/*"))
    assert 0 < stored <= room_for_frozen(training, ())
    assert not replace(training, shake=0.1).repeats_frozen_work


def test_frames_come_first_where_room_is_short(scenes, monkeypatch):
    monkeypatch.setenv("BLURSWEEP_CACHE_GIB", "0.001")
    frames, read = check(scenes).usable().splits["train"][:4], []
    images = ResizedImages(lambda f: read.append(f) or (scenes / f.name).read_bytes(), tiny())
    assert images.prepare(frames, more=10**5) and not images.prepare(frames, more=10**7)
    assert images(frames[0]).any() and len(read) == 4


def test_another_kind_of_cpu_has_its_own_entries(monkeypatch):
    recipe = PRESETS["quick"]
    network = Network(build_model(recipe, 1), recipe, torch.float32)
    ours = FrozenStages(network, recipe, None)._fingerprint
    monkeypatch.setattr("detector.train.frozen.cpu_kind", lambda: "another")
    assert FrozenStages(network, recipe, None)._fingerprint != ours
