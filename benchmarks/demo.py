"""The demo's time outside training and evaluation, from an empty cache."""

import json
from pathlib import Path

from benchmarks.measuring import python, show, timed_lines

_RAY_AND_MLFLOW_ALONE = """
import os
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
from sweep.on_ray.session import Node, private_ray
with private_ray(Node(os.cpu_count(), 0)):
    import mlflow
    mlflow.MlflowClient("sqlite:///alone.db").create_experiment("alone")
"""


def run(folder: Path) -> None:
    alone = python("-c", _RAY_AND_MLFLOW_ALONE, folder=folder).seconds
    running, outside, before = 0, 0.0, 0.0
    for now, line in timed_lines("-msweep.run", "--out=demo", folder=folder):
        outside += (now - before) * (running == 0)
        running += line.startswith("BT=") * ((": started" in line) - (": done" in line))
        before = now
    best = json.loads((folder / "demo/result.json").read_text())["best"]
    print(
        f"The demo took {before:.0f} s, and reached test AP {best['test']['ap']:.1f} (synthetic)."
    )
    show("while no trial runs (the test is counted), against Ray and MLflow alone", alone, outside)
