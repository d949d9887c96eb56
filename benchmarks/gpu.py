"""`python -m benchmarks.gpu`: every GPU check and timing. Needs only torch and torchvision."""

import os
import time
from collections.abc import Callable, Iterator
from itertools import islice, repeat
from pathlib import Path

import torch

from benchmarks.measuring import show
from benchmarks.parity import CHECKS, the_nms_kernel_is_torchvisions
from benchmarks.stock import StockTrainer, as_stock_inputs, random_samples
from detector.data.dataset import Box, Frame
from detector.model.inference import Resized, detect_each
from detector.model.network import Network
from detector.recipe import PRESETS, Recipe
from detector.train.batches import training_batches
from detector.train.trainer import Trainer
from detector.train.training import Training

Size = tuple[int, int]
_WARM_UP = 3


def run(_folder: Path) -> None:
    if not torch.cuda.is_available():
        print("Not measured: torch sees no GPU.")
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # which repeatable products need
    device = torch.device("cuda")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    failed = []
    for check in (*CHECKS, the_nms_kernel_is_torchvisions):
        try:
            check(device)
            print(f"passed: {check.__name__}")
        except Exception as error:  # the timings are still worth having
            failed.append(check.__name__)
            print(f"FAILED: {check.__name__}: {error!r}")
    time_everything(PRESETS["paper"].changed(batch_size=8), (800, 1066), device, steps=30)
    assert not failed, failed


def time_everything(recipe: Recipe, size: Size, device: torch.device, *, steps: int) -> None:
    """With random weights and images, and a rate too low to make them diverge."""
    recipe, count = recipe.changed(lr=1e-6), recipe.batch_size
    samples = random_samples([size] * count, boxes=[3] * count)

    def seconds_for(work: Iterator[object]) -> float:
        return _seconds(lambda n: list(islice(work, n)), device, steps)

    def start() -> Trainer:
        return Trainer(recipe, classes=2, seed=0, weights=None, device=device)

    stock, trainer = StockTrainer(recipe, None, device), start()
    theirs = seconds_for(stock.train(repeat(samples), steps=10**6))
    ours = seconds_for(trainer.train(repeat(samples), steps=10**6, micro_batch=count))
    print(*trainer.doubts or ["No path was found wanting."], sep="\n")
    show(f"a step at {size[1]}×{size[0]}, against stock", theirs, ours)
    print(f"{count / ours:.0f} images a second, in {trainer.network.dtype}")

    frame = Frame(0, "", size[1], size[0], "", 0, (Box("food", 9, 9, 40, 40),))
    training = Training(
        frames=(frame,), classes=["food", "tea"], recipe=recipe, weights=None, steps=10**6, seed=0
    )
    batches = training_batches(training, lambda _: samples[0].pixels.copy(), threads=4)
    loaded = seconds_for(trainer.train(batches, steps=10**6, micro_batch=count))
    print(
        f"with the loader, on frames in memory, the device is busy {ours / loaded:.0%} of the time"
    )

    network = Network(trainer.model.requires_grad_(False), recipe, torch.float32)
    pictures = repeat((None, Resized(samples[0].pixels, size[1], size[0])))
    found = detect_each(network, training.classes, pictures, count)
    batched = _seconds(lambda n: list(islice(found, 4 * count * n)), device, 2) / (4 * count)
    with torch.no_grad():
        loop = (stock.model.eval()(as_stock_inputs(samples[:1], device)[0]) for _ in repeat(None))
        show("detecting in a decoded frame, against a stock loop", seconds_for(loop), batched)

    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        twins = [start(), start()]
        times = [
            seconds_for(t.train(repeat(samples), steps=10**6, micro_batch=count)) for t in twins
        ]
    finally:
        torch.use_deterministic_algorithms(False)
    is_same = all(map(torch.equal, *(twin.model.parameters() for twin in twins)))
    show(f"with deterministic kernels (the same weights twice: {is_same})", ours, times[1])


def _seconds(do: Callable[[int], object], device: torch.device, count: int) -> float:
    """For one of `count`, done without waiting for the device in between."""
    for n in (_WARM_UP, count):
        began = time.perf_counter()
        do(n)
        if device.type == "cuda":
            torch.cuda.synchronize()
    return (time.perf_counter() - began) / count


if __name__ == "__main__":
    run(Path())
    raise SystemExit(not torch.cuda.is_available())
