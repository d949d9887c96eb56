"""`python -m benchmarks [NAME ...]`. Run nothing else meanwhile."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import (
    calibration,
    copies,
    demo,
    evaluation,
    gpu,
    gpu_sweep,
    measures,
    predicting,
    release,
    scale,
    scoring,
    sharing,
    steps,
    surveying,
)

BENCHMARKS: dict[str, Callable[[Path], None]] = {
    "scoring": scoring.run,
    "survey": surveying.run,
    "copies": copies.run,
    "measures": measures.run,
    "steps": steps.run,
    "augment": steps.run_augment,
    "gpu": gpu.run,
    "gpu-sweep": gpu_sweep.run,
    "scale": scale.run,
    "stream": scale.run_predict,
    "predict": predicting.run,
    "predict-paper": partial(predicting.run, preset="paper", count=1200),
    "video": predicting.run_video,
    "video-hour": partial(predicting.run_video, minutes=60),
    "evaluate": predicting.run_evaluate,
    "ap": evaluation.run,
    "demo": demo.run,
    "calibration": calibration.run,
    "sharing": sharing.run,
    "release": release.run,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {unknown.pop()}. Choose from {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="blursweep-") as scratch:
            BENCHMARKS[name](Path(scratch))
