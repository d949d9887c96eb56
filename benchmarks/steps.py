"""A training step, against stock torchvision on the same model and recipe."""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import torch

from benchmarks.measuring import show
from benchmarks.stock import StockTrainer, random_samples
from blur.support.memory import keep_freed_memory
from detector.model.network import compute_type
from detector.recipe import PRESETS, Recipe
from detector.train.trainer import Trainer

_WARM_UP_STEPS = 5
_loop: Iterator[float]


def compare_steps(
    name: str, recipe: Recipe, size: tuple[int, int], device: torch.device, steps: int
) -> None:
    """Each loop has its own process, and they take turns, so a busy moment slows them alike."""
    ours = [recipe] if device.type == "cuda" else [recipe.changed(precision="full"), recipe]
    with ExitStack() as stack:
        loops = []
        for variant, is_ours in [(recipe, False), *((variant, True) for variant in ours)]:
            loops.append(stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))))
            loops[-1].submit(_start_loop, variant, size, device, is_ours).result()
        rounds = [
            [loop.submit(_time_step, device).result() for loop in loops]
            for _ in range(_WARM_UP_STEPS + steps)
        ]
    stock, *medians = map(median, zip(*rounds[_WARM_UP_STEPS:], strict=True))
    for variant, seconds in zip(ours, medians, strict=True):
        setting = f"batch {recipe.batch_size}, {compute_type(device, variant.precision)}"
        show(f"{name}, {size[1]}×{size[0]}, {setting}, median of {steps}", stock, seconds)


def run(_folder: Path) -> None:
    cpu = torch.device("cpu")
    compare_steps("quick", PRESETS["quick"], (192, 192), cpu, 40)
    resnet50 = PRESETS["paper"].changed(image_size=480, batch_size=2)
    compare_steps("ResNet-50", resnet50, (480, 480), cpu, 5)


def _start_loop(recipe: Recipe, size: tuple[int, int], device: torch.device, is_ours: bool) -> None:
    """On one thread, with random weights and images."""
    global _loop
    torch.set_num_threads(1)
    batches = repeat(random_samples([size] * recipe.batch_size, boxes=[3] * recipe.batch_size))
    if is_ours:
        keep_freed_memory()
        trainer = Trainer(recipe, classes=2, seed=0, weights=None, device=device)
        _loop = trainer.train(batches, steps=10**6, micro_batch=recipe.batch_size)
    else:
        _loop = StockTrainer(recipe, None, device).train(batches, steps=10**6)


def _time_step(device: torch.device) -> float:
    began = time.perf_counter()
    next(_loop)
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - began
