"""`python -m benchmarks.gpu`: every GPU check and timing.

It needs only torch and torchvision, but for the whole trial at its end, which reads JPEGs.
"""

import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from itertools import islice, repeat
from pathlib import Path

import torch

from benchmarks.measuring import show
from benchmarks.parity import CHECKS, TRITON_CHECKS
from benchmarks.stock import StockTrainer, as_stock_inputs, random_samples
from detector.model.batch import Canvas, canvas_for
from detector.model.inference import Resized, detect_each
from detector.model.network import Network
from detector.recipe import PRESETS, Recipe
from detector.train.trainer import Trainer

Size = tuple[int, int]
_WARM_UP = 3


def run(folder: Path) -> None:
    if not torch.cuda.is_available():
        print("Not measured: torch sees no GPU.")
        return
    device = torch.device("cuda")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    failed = []
    for check in (*CHECKS, *TRITON_CHECKS):
        try:
            check(device)
            print(f"passed: {check.__name__}")
        except Exception as error:  # the timings are still worth having
            failed.append(check.__name__)
            print(f"FAILED: {check.__name__}: {error!r}")
    time_steps(PRESETS["paper"].changed(batch_size=8), (800, 1066), device, steps=30)
    try:
        from benchmarks import gpu_trial
    except ModuleNotFoundError as error:
        print(f"Not measured: a whole trial, which needs {error.name}.")
    else:
        gpu_trial.run(folder)
    assert not failed, failed


def time_steps(recipe: Recipe, size: Size, device: torch.device, *, steps: int) -> None:
    """With random weights and images, and a rate too low to make them diverge."""
    recipe, count = recipe.changed(lr=1e-6), recipe.batch_size
    samples = random_samples([size] * count, boxes=[3] * count)

    def seconds_for(work: Iterator[object]) -> float:
        return _seconds(lambda n: list(islice(work, n)), device, steps)

    def ours(
        compiled: Collection[Canvas] = (), *, repeatable: bool = True
    ) -> tuple[Trainer, float]:
        trainer = Trainer(recipe, classes=2, seed=0, weights=None, device=device, compiled=compiled)
        if not repeatable:
            torch.use_deterministic_algorithms(False)
        seconds = seconds_for(trainer.train(repeat(samples), steps=10**6, micro_batch=count))
        assert not trainer.fallbacks, trainer.fallbacks
        return trainer, seconds

    (first, plain), (second, _) = ours(), ours()
    is_same = all(map(torch.equal, first.model.parameters(), second.model.parameters()))
    seconds = {"as in a short trial": plain}
    if device.type == "cuda":
        seconds["compiled, as in a long trial"] = ours([canvas_for(size)])[1]
    free = ours(repeatable=False)[1]
    show(f"repeatable kernels (the same weights twice: {is_same}), against any", free, plain)

    network = Network(first.model.requires_grad_(False), recipe, torch.float32)
    pictures = repeat((None, Resized(samples[0].pixels, size[1], size[0])))
    found = detect_each(network, ["food", "tea"], pictures, count)
    batched = _seconds(lambda n: list(islice(found, 4 * count * n)), device, 2) / (4 * count)

    stock = StockTrainer(recipe, None, device)
    theirs = seconds_for(stock.train(repeat(samples), steps=10**6))
    for how, step in seconds.items():
        show(f"a step at {size[1]}×{size[0]}, {how} ({count / step:.0f} images/s)", theirs, step)
    with torch.no_grad():
        loop = (stock.model.eval()(as_stock_inputs(samples[:1], device)[0]) for _ in repeat(None))
        show("detecting in a decoded frame, against a stock loop", seconds_for(loop), batched)


def _seconds(do: Callable[[int], object], device: torch.device, count: int) -> float:
    """For one of `count`, done without waiting for the device in between."""
    for n in (_WARM_UP, count):
        began = time.perf_counter()
        do(n)
        if device.type == "cuda":
            torch.cuda.synchronize()
    return (time.perf_counter() - began) / count


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="blursweep-") as scratch:
        run(Path(scratch))
    raise SystemExit(not torch.cuda.is_available())
