"""Three trials on two cores, against one on each."""

from pathlib import Path

from benchmarks.measuring import food_shaken, python, show


def run(folder: Path) -> None:
    """Five trials, sharing the cores and not, in an order that cancels a steady drift."""
    if data := food_shaken():
        apart = "--cpus-per-trial=1"
        first, second, third, fourth = (
            _sweep(data, folder, str(number), *flags)
            for number, flags in enumerate([[apart], [], [], [apart]])
        )
        show("sharing cores, against one trial on each", (first + fourth) / 2, (second + third) / 2)


def _sweep(data: Path, folder: Path, out: str, *flags: str) -> float:
    """Each in a folder of its own, so that it starts with no cache and no MLflow store."""
    (folder / out).mkdir()
    flags = "--grid=0:20:5", "--seeds=1", "--preset=quick", "--out=run", *flags
    cost = python("-msweep.run", "--data", data, *flags, folder=folder / out)
    return cost.seconds
