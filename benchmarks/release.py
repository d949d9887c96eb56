"""The bare sweep on food-shaken, against the last release. Needs a git checkout."""

import json
import subprocess
from pathlib import Path

from benchmarks.measuring import food_shaken, python, show

RELEASE = "a957f1b"


def run(folder: Path) -> None:
    if not (data := food_shaken()):
        return
    # Python prefers the packages in its working folder to the installed ones.
    (old := folder / "release").mkdir()
    tree = subprocess.run(["git", "archive", RELEASE], check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", old], input=tree, check=True)
    (new := folder / "now").mkdir()
    seconds = []
    for home in (old, new):
        seconds.append(python("-msweep.run", "--data", data, "--out=run", folder=home).seconds)
        result = json.loads((home / "run/result.json").read_text())
        low, high = result["verdict"]["interval"]
        aps = ", ".join(f"{t['val']['ap']:.2f}" for t in result["trials"] if t["seed"] == 0)
        print(
            f"{home.name}: {len(result['trials'])} trainings, screened at {aps}; the interval is "
            f"{low:+.2f} to {high:+.2f}, with a half-width of {(high - low) / 2:.2f}",
            flush=True,
        )
    show(f"the sweep, against {RELEASE}", seconds[0], seconds[1])
