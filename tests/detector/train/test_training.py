import math
import subprocess
from dataclasses import fields
from itertools import chain, count, cycle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from blur.support.errors import InputError, WorkError
from detector.metrics.coco import evaluate
from detector.model.build import build_resnet
from detector.model.inference import detect_frames
from detector.model.network import Network
from detector.recipe import PRESETS, Recipe
from detector.train.batches import make_sample, training_batches
from detector.train.fit import fit
from detector.train.resized import ResizedImages
from detector.train.trainer import learning_rate
from detector.train.training import Training
from detector.train.weights import find_weights, parse_weights
from sweep.options import RecipeFlags
from tests.support.commands import TINY, free_port, run
from tests.support.exports import check

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def dataset(scenes):
    return check(scenes).usable()


def loader(dataset, recipe):
    return ResizedImages(lambda frame: (dataset.root / frame.name).read_bytes(), recipe)


def training(dataset, frames, recipe, seed=0):
    start = find_weights(recipe.weights, recipe)
    return Training(
        frames=frames,
        classes=dataset.classes,
        recipe=recipe,
        weights=start,
        steps=recipe.steps,
        seed=seed,
    )


def train(dataset, frames, recipe, seed=0, micro_batch=4):
    wanted = training(dataset, frames, recipe, seed)
    start = wanted.weights and parse_weights(
        wanted.weights.path, Path(wanted.weights.path).read_bytes()
    )
    trainer, history = fit(
        wanted, loader(dataset, recipe), device=CPU, micro_batch=micro_batch, start=start
    )
    return trainer, [loss for _, loss in history.loss]


@pytest.mark.slow
def test_the_paper_preset_overfits_a_handful_of_images(dataset):
    frames = [frame for frame in dataset.splits["train"] if frame.objects][:4]
    recipe = PRESETS["paper"].changed(
        image_size=96, batch_size=2, steps=100, warmup_steps=15, lr=0.005, rois=64, proposals=100
    )
    trainer, losses = train(dataset, frames, recipe)
    found = detect_frames(
        trainer.network, dataset.classes, frames, dataset.category_ids, loader(dataset, recipe), 4
    )
    found = list(found)
    metrics = evaluate(frames, dataset.category_ids, found).metrics
    assert np.mean(losses[-5:]) < losses[0] / 2
    assert metrics["ap50"] > 80


def test_the_same_seed_gives_the_same_losses_and_another_does_not(dataset):
    recipe = PRESETS["quick"].changed(**TINY)
    first, again, other = (train(dataset, dataset.splits["train"], recipe, s)[1] for s in (0, 0, 1))
    assert first == again != other


def test_accumulating_gives_the_whole_batchs_loss(dataset):
    recipe = PRESETS["quick"].changed(**TINY | {"batch_size": 8, "steps": 1})
    whole, parts = (train(dataset, dataset.splits["train"], recipe, 0, m)[1] for m in (8, 3))
    assert parts == pytest.approx(whole, rel=0.1)  # the regions are sampled anew


def test_frames_with_no_box_are_trained_on(dataset):
    empty = [frame for frame in dataset.splits["train"] if not frame.boxes]
    _, losses = train(
        dataset, empty, PRESETS["quick"].changed(**TINY | {"steps": 10, "warmup_steps": 0})
    )
    assert 0 < losses[-1] < losses[0]


def test_a_loss_that_is_not_finite_says_so(dataset):
    with pytest.raises(WorkError, match=r"diverged.*--lr"):
        train(dataset, dataset.splits["train"], PRESETS["quick"].changed(**TINY, lr=1e12))


def test_in_float16_an_overflow_costs_one_step_and_not_the_training(dataset, monkeypatch):
    real, calls = Network.losses, count()
    monkeypatch.setattr(
        Network, "losses", lambda *given: real(*given) * (math.inf if next(calls) in (0, 5) else 1)
    )
    recipe = PRESETS["quick"].changed(**TINY | {"steps": 8}, precision="half", optimizer="sgd")
    trainer, losses = train(dataset, dataset.splits["train"], recipe)
    assert len(losses) == 6
    assert all(parameter.isfinite().all() for parameter in trainer.model.parameters())


def test_frames_of_about_one_shape_share_a_batch_and_a_canvas(dataset):
    sizes = [(640, 480), (640, 470), (480, 640), (1920, 1080), (500, 500)]
    frames = [
        frame._replace(width=width, height=height)
        for frame, (width, height) in zip(dataset.splits["train"] * 4, cycle(sizes))
    ]
    recipe = PRESETS["quick"].changed(weights="none", steps=48, batch_size=4)
    wanted = training(dataset, frames, recipe)

    def marked(frame):
        return np.full((*recipe.size_for(frame.width, frame.height), 3), frame.id, np.uint8)

    def drawn(batches):
        return [int(sample.pixels[0, 0, 0]) for sample in chain(*batches)]

    batches = list(training_batches(wanted, marked))
    assert sorted(drawn(batches)) == sorted(frame.id for frame in frames)
    assert drawn(training_batches(wanted, marked, first_step=21)) == drawn(batches[21:])
    assert len({sample.canvas for sample in chain(*batches)}) == 4
    assert sum(len({sample.canvas for sample in batch}) > 1 for batch in batches) <= 9


def test_the_standard_preset_is_torchvisions_and_never_enlarges():
    standard, paper = PRESETS["standard"], PRESETS["paper"]
    assert (standard.epochs, standard.batch_size, standard.lr) == (26, 16, 0.02)
    assert (standard.size_for(640, 480), paper.size_for(640, 480)) == ((480, 640), (800, 1067))
    assert standard.size_for(2592, 1944) == paper.size_for(2592, 1944)


def test_batches_cover_each_epoch_and_can_start_anywhere(dataset):
    frames = dataset.splits["train"][:7]

    def marked(frame):
        return np.full((8, 8, 3), frame.id, np.uint8)

    def drawn(first_step):
        recipe = PRESETS["quick"].changed(weights="none", batch_size=3, steps=7)
        batches = training_batches(training(dataset, frames, recipe), marked, first_step=first_step)
        return [(int(s.pixels[0, 0, 0]), s.corners.tolist()) for s in chain(*batches)]

    whole = drawn(0)
    assert drawn(3) == whole[9:]
    for start in (0, 7, 14):
        assert sorted(number for number, _ in whole[start : start + 7]) == [f.id for f in frames]


def test_a_flip_takes_the_boxes_along(dataset):
    frame = next(frame for frame in dataset.splits["train"] if frame.objects)
    pixels = loader(dataset, PRESETS["quick"].changed(image_size=256))(frame)

    def inside(flipped):
        sample = make_sample(frame, pixels, {"food": 1, "beverage": 2}, flipped=flipped)
        x1, y1, x2, y2 = sample.corners[0].astype(int)
        return sample.pixels[y1:y2, x1:x2]

    assert np.array_equal(inside(True)[:, ::-1], inside(False))


def test_the_paper_preset_is_torchvisions_recipe_scaled_to_the_batch():
    paper = PRESETS["paper"]
    assert (paper.backbone, paper.image_size, paper.longest_side) == ("resnet50", 800, 1333)
    assert paper.steps_for(4333, of=4333) == 10156
    assert paper.changed(batch_size=16).lr == pytest.approx(0.02)
    rates = [learning_rate(paper, step, 10156) for step in (499, 1000, 7000, 10000)]
    assert rates == pytest.approx([0.04, 0.08, 0.008, 0.0008], rel=0.01)


def test_the_rate_and_the_decay_follow_the_optimizer_unless_given():
    quick, paper = PRESETS["quick"], PRESETS["paper"]
    for recipe, lr, decay in [
        (quick.changed(optimizer="sgd"), 0.01, 1e-4),
        (quick.changed(optimizer="sgd", lr=0.03), 0.03, 1e-4),
        (quick.changed(optimizer="sgd", weight_decay=0.05), 0.01, 0.05),
        (paper.changed(optimizer="adamw"), 0.001, 0.05),
    ]:
        assert (recipe.lr, recipe.weight_decay) == pytest.approx((lr, decay))


def test_each_part_of_a_recipe_has_a_flag():
    assert {field.name for field in fields(RecipeFlags)} == {field.name for field in fields(Recipe)}


def test_a_weights_file_must_fit(tmp_path):
    torch.save(build_resnet("resnet18").state_dict(), tmp_path / "a.pth")
    save_file(build_resnet("resnet34").state_dict(), tmp_path / "deeper.safetensors")
    torch.save(subprocess.Popen, tmp_path / "code.pth")
    assert find_weights(str(tmp_path / "a.pth"), PRESETS["quick"]).path == str(tmp_path / "a.pth")
    causes = {"deeper.safetensors": "does not fit", "code.pth": "not a state dict", "x": "no such"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            find_weights(str(tmp_path / name), PRESETS["quick"])


@pytest.mark.slow  # the hub's client tries again for 20 seconds
def test_with_no_network_the_error_names_the_flag(tmp_path, scenes):
    offline = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    done = run("sweep.run", "--data", scenes, cwd=tmp_path, env=offline, status=2)
    assert "--weights FILE" in done.stderr
    assert not (tmp_path / "runs").exists()
