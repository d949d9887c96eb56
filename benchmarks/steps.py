"""A training step, against stock torchvision on the same model and recipe."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from timeit import timeit

import cv2
import torch

from benchmarks.measuring import show
from benchmarks.stock import StockTrainer, random_samples
from blur.support.memory import keep_freed_memory
from detector.data.dataset import Box, Frame
from detector.recipe import PRESETS, Recipe
from detector.train.batches import training_batches
from detector.train.number_types import choose_number_type
from detector.train.trainer import Trainer
from detector.train.training import Training

_WARM_UP_STEPS = 5
_CPU = torch.device("cpu")
_loop: Iterator[object]


def compare_steps(name: str, recipe: Recipe, size: tuple[int, int], steps: int) -> None:
    """Each loop has its own process, and they take turns, so a busy moment slows them alike."""
    ours = [recipe.changed(precision="full"), recipe]
    with ExitStack() as stack:
        loops = []
        for variant, is_ours in [(recipe, False), *((variant, True) for variant in ours)]:
            loops.append(stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))))
            loops[-1].submit(_start_loop, variant, size, is_ours).result()
        rounds = [
            [loop.submit(_time_step).result() for loop in loops]
            for _ in range(_WARM_UP_STEPS + steps)
        ]
    stock, *medians = map(median, zip(*rounds[_WARM_UP_STEPS:], strict=True))
    for variant, seconds in zip(ours, medians, strict=True):
        setting = f"batch {recipe.batch_size}, {choose_number_type(variant.precision, False)}"
        show(f"{name}, {size[1]}×{size[0]}, {setting}, median of {steps}", stock, seconds)


def run(_folder: Path) -> None:
    compare_steps("quick", PRESETS["quick"], (192, 192), 40)
    resnet50 = PRESETS["paper"].changed(image_size=480, batch_size=2)
    compare_steps("ResNet-50", resnet50, (480, 480), 5)


def run_augment(_folder: Path) -> None:
    """With the longest trails that a dataset can ask for, and loading counted in."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    recipe, loops = PRESETS["quick"], []
    (sample,) = random_samples([(192, 256)], boxes=[1])
    frame = Frame(0, "", 256, 192, "", 0, (Box("food", 9, 9, 50, 50),))
    plain = Training(
        frames=(frame,), classes=["food"], recipe=recipe, weights=None, steps=10**6, seed=0
    )
    for training in (plain, replace(plain, shake=0.08)):
        trainer = Trainer(recipe, classes=1, seed=0, weights=None, device=_CPU)
        batches = training_batches(training, lambda _: sample.pixels)
        loops.append(trainer.train(batches, steps=training.steps, micro_batch=4))
    rounds = [[timeit(loop.__next__, number=1) for loop in loops] for _ in range(60)]
    without, shaken = map(median, zip(*rounds[_WARM_UP_STEPS:], strict=True))
    show("a quick step with --augment, against one without", without, shaken)


def _start_loop(recipe: Recipe, size: tuple[int, int], is_ours: bool) -> None:
    """On one thread, with random weights and images."""
    global _loop
    torch.set_num_threads(1)
    batches = repeat(random_samples([size] * recipe.batch_size, boxes=[3] * recipe.batch_size))
    if is_ours:
        keep_freed_memory()
        trainer = Trainer(recipe, classes=2, seed=0, weights=None, device=_CPU)
        _loop = trainer.train(batches, steps=10**6, micro_batch=recipe.batch_size)
    else:
        _loop = StockTrainer(recipe, None, _CPU).train(batches, steps=10**6)


def _time_step() -> float:
    return timeit(_loop.__next__, number=1)
