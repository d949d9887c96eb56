"""The demo's time outside training and evaluation, from an empty cache."""

import json
from pathlib import Path
from statistics import median

from benchmarks.measuring import python, show, timed_lines

_RAY_AND_MLFLOW_ALONE = """
import os
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
from sweep.trials.ray.session import Node, private_ray
with private_ray(Node(os.cpu_count(), 0)):
    import mlflow
    mlflow.MlflowClient("sqlite:///alone.db").create_experiment("alone")
"""


def run(folder: Path) -> None:
    alone = median(_start_alone(folder / f"alone{number}") for number in range(3))
    running = {"BT=": 0, "Testing": 0}
    outside = testing = before = 0.0
    for now, line in timed_lines("-msweep.run", "--grid=0:20:5", "--out=demo", folder=folder):
        outside += (now - before) * (not any(running.values()))
        testing += (now - before) * running["Testing"]
        for start in filter(line.startswith, running):
            running[start] += (": started" in line) - (": done" in line)
        before = now
    best = json.loads((folder / "demo/result.json").read_text())["best"]
    print(
        f"The demo took {before:.0f} s, and reached test AP {best['test']['ap']:.1f} (synthetic)."
    )
    show("outside training and evaluation, against Ray and MLflow alone", alone, outside)
    show("the same, with the winner's test counted in", alone, outside + testing)


def _start_alone(folder: Path) -> float:
    folder.mkdir()
    return python("-c", _RAY_AND_MLFLOW_ALONE, folder=folder).seconds
