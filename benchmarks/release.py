"""The paper's sweep on food-shaken, against the first release. Needs a git checkout."""

import json
import subprocess
from pathlib import Path
from statistics import fmean

from benchmarks.measuring import food_shaken, python, show

RELEASE = "9f54c61"


def run(folder: Path, *flags: str) -> None:
    if not (data := food_shaken()):
        return
    # Python prefers the packages in its working folder to the installed ones.
    (old := folder / "release").mkdir()
    tree = subprocess.run(["git", "archive", RELEASE], check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", old], input=tree, check=True)
    (new := folder / "now").mkdir()
    seconds = []
    for home in (old, new):
        words = "--data", data, "--grid=0:20:5", "--seeds=1", "--preset=quick", "--out=run", *flags
        seconds.append(python("-msweep.run", *words, folder=home).seconds)
        aps = [t["val"]["ap"] for t in json.loads((home / "run/result.json").read_text())["trials"]]
        listed = ", ".join(f"{ap:.2f}" for ap in aps)
        print(f"{home.name}: validation AP {listed} (mean {fmean(aps):.2f})", flush=True)
    show(f"the sweep, against {RELEASE}", seconds[0], seconds[1])


def run_in_float32(folder: Path) -> None:
    run(folder, "--precision=full")
