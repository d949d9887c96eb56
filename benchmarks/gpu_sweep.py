"""The whole product on a GPU, under Ray and MLflow, on food-shaken."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.measuring import food_shaken, python, start

_PROJECT = Path(__file__).parents[1]


def run(folder: Path) -> None:
    if not torch.cuda.is_available():
        print("Not measured: torch sees no GPU.")
    elif data := food_shaken():
        sweep_and_resume(folder, data, data.with_name("food"), "--preset=standard")
        parity = "tests/detector/model", "tests/detector/train", "-k", "cuda"
        subprocess.run([sys.executable, "-mpytest", "-q", *parity], cwd=_PROJECT, check=True)


def sweep_and_resume(folder: Path, data: Path, restored: Path, *recipe: str) -> None:
    words = "-msweep.run", f"--data={data}", *recipe

    def sweep(what: str, out: str, *flags: str) -> Any:
        seconds = python(*words, f"--out={out}", *flags, folder=folder).seconds
        result = json.loads((folder / out / "result.json").read_text())
        trainings = result["estimate"]["trainings"]
        print(f"{what}: {trainings} trainings in {seconds:.0f} s. {result['advice']['sentence']}")
        return result

    unbroken = sweep("the sweep", "whole")["trials"][0]["val"]["ap"]

    baseline = "--grid=0%", "--seeds=1"
    with start((*words, *baseline, "--out=killed"), folder, subprocess.DEVNULL) as process:
        while process.poll() is None and not any(folder.glob("killed/trials/*/checkpoints/*.ckpt")):
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL, "it ended before its first checkpoint"
    resumed = sweep("after a kill in mid-trial", "killed", *baseline)["trials"][0]["val"]["ap"]
    print(f"validation AP: {unbroken:.4f} unbroken, and {resumed:.4f} resumed")
    assert resumed == unbroken

    sweep("with restored frames too", "whole", f"--restored={restored}")
