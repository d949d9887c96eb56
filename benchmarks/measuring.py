"""Timing whole processes, and showing ratios."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Through a small go-between, since a process's peak memory starts at its parent's.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(time.perf_counter() - began, peak_mb, file=sys.stderr)
"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def python(*arguments: object, folder: Path) -> Cost:
    """Run Python in `folder`, which also holds its cache."""
    with start(("-c", _MEASURE, *arguments), folder, subprocess.PIPE) as process:
        output = process.communicate()[1]
    assert process.returncode == 0, output
    return Cost(*map(float, output.splitlines()[-1].split()))


def timed_lines(*arguments: object, folder: Path) -> Iterator[tuple[float, str]]:
    """Each line of stderr with its time, and last an empty one at the exit."""
    began = time.perf_counter()
    with start(arguments, folder, subprocess.PIPE) as process:
        assert process.stderr
        for line in process.stderr:
            yield time.perf_counter() - began, line
    assert process.returncode == 0, f"{arguments} failed"
    yield time.perf_counter() - began, ""


def show(what: str, baseline: float, ours: float, unit: str = "s") -> None:
    print(
        f"{what}: baseline {baseline:.4g} {unit}, ours {ours:.4g} {unit}: {baseline / ours:.2f}×",
        flush=True,
    )


def food_shaken() -> Path | None:
    if folder := os.environ.get("SWEEP_TEST_DATA"):
        return Path(folder, "food-shaken").absolute()
    print("Skipped: SWEEP_TEST_DATA does not name the folder that holds food-shaken.")
    return None


def start(arguments: tuple[object, ...], folder: Path, stderr: int) -> "subprocess.Popen[str]":
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("RAY_ADDRESS", "SWEEP_DATA", "SWEEP_STORAGE", "MLFLOW_TRACKING_URI")
    }
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    environment.setdefault("HF_HOME", str(cache / "huggingface"))
    environment["XDG_CACHE_HOME"] = str(folder / "cache")
    words = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(
        words, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=stderr, text=True
    )
