"""A training step, against stock torchvision on the same model."""

import time
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from statistics import median

import torch

from benchmarks.measuring import show
from benchmarks.stock import StockTrainer, random_samples
from detector.network import compute_type
from detector.recipe import PRESETS, Recipe
from detector.training import Trainer

_WARM_UP_STEPS = 2


def compare_steps(
    name: str, recipe: Recipe, size: tuple[int, int], device: torch.device, steps: int
) -> None:
    """The loops take turns, so a busy moment slows them alike. Weights and images are random."""
    batch = random_samples([size] * recipe.batch_size, boxes=[3] * recipe.batch_size)
    loops = {"stock": StockTrainer(recipe, None, device).train(repeat(batch), steps=10**6)}
    for variant in (recipe.changed(precision="full"), recipe)[device.type == "cuda" :]:
        trainer = Trainer(variant, classes=2, seed=0, weights=None, device=device)
        dtype = str(compute_type(device, variant.precision)).removeprefix("torch.")
        loops[dtype] = trainer.train(repeat(batch), steps=10**6, micro_batch=len(batch))
    rounds = [
        [_time_step(loop, device) for loop in loops.values()] for _ in range(_WARM_UP_STEPS + steps)
    ]
    stock, *ours = map(median, zip(*rounds[_WARM_UP_STEPS:], strict=True))
    for dtype, seconds in zip(list(loops)[1:], ours, strict=True):
        show(
            f"{name}, {size[1]}×{size[0]}, batch {len(batch)}, {dtype}, median of {steps}",
            stock,
            seconds,
        )


def run(_folder: Path) -> None:
    torch.set_num_threads(1)
    cpu = torch.device("cpu")
    compare_steps("quick", PRESETS["quick"], (192, 192), cpu, 30)
    compare_steps(
        "ResNet-50", PRESETS["paper"].changed(image_size=480, batch_size=2), (480, 480), cpu, 3
    )


def _time_step(loop: Iterator[float], device: torch.device) -> float:
    began = time.perf_counter()
    next(loop)
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - began
