"""How time and memory grow with the dataset, on tiny synthetic frames."""

import json
import os
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measuring import Cost, python
from benchmarks.predicting import write_untrained_model
from detector.data.synthetic import generate
from detector.recipe import Architecture

_ONE_TRIAL = """
import sys
from pathlib import Path
from blur.support.memory import keep_freed_memory
from detector.data.loading import DataOptions, check_dataset
from detector.recipe import PRESETS
from detector.train.fit import fit
from detector.train.resized import ResizedImages
from detector.train.training import Training
from torch import device

keep_freed_memory()
dataset = check_dataset(Path(sys.argv[1]), DataOptions()).usable()
recipe, frames = PRESETS["quick"], dataset.splits["train"]
images = ResizedImages(lambda frame: (dataset.root / frame.name).read_bytes(), recipe)
images.prepare(frames + dataset.splits["val"])
training = Training(
    frames=frames, classes=dataset.classes, recipe=recipe, weights=None, steps=30, seed=0
)
fit(training, images, device=device("cpu"), micro_batch=4, validate_on=dataset)
"""


def run(folder: Path) -> None:
    for count in (10_000, 100_000):
        _write_frames(folder / str(count), count)
    for what, words in (
        ("check", ["-mdetector.check"]),
        ("plan", ["-msweep.run", "--dry-run", "--data"]),
    ):
        (folder / what).mkdir()  # and so an empty index
        costs = [
            python(*words, folder / count, folder=folder / what) for count in ("10000", "100000")
        ]
        _show(f"{what}, 10,000 and 100,000 images", *costs)

    for count in (500, 5000):
        generate(folder / f"scenes{count}", {"train": count, "val": 50}, seed=count)
    costs = [python("-c", _ONE_TRIAL, f"scenes{count}", folder=folder) for count in (500, 5000)]
    _show("30 steps of a quick training, 500 and 5,000 training images", *costs)


def run_predict(folder: Path) -> None:
    shape = Architecture(
        backbone="resnet18",
        image_size=32,
        pyramid_channels=8,
        finest_level=4,
        head_width=8,
        proposals=4,
    )
    write_untrained_model(folder / "model", shape)
    costs = []
    for count in (1_000, 100_000):
        _write_frames(folder / str(count), count)
        flags = ["--out=found", "--batch-size=64"]
        costs.append(python("-mdetector.predict", "model", count, *flags, folder=folder))
    _show("predict with an untrained 32 px model, 1,000 and 100,000 frames", *costs)


def _write_frames(folder: Path, count: int) -> None:
    """COCO with no splits: videos of 100 frames whose names repeat, and three boxes on each."""
    random = np.random.default_rng(count)
    images = []
    for number in range(count):
        name = f"video{number // 100}/{number % 100}.jpg"
        os.makedirs((folder / name).parent, exist_ok=True)
        cv2.imwrite(str(folder / name), random.integers(0, 256, (32, 32, 3), np.uint8))
        images.append({"id": number, "file_name": name, "width": 32, "height": 32})
    boxes = [
        {"image_id": n // 3, "category_id": 1, "bbox": [n % 9, 2, 9, 9]} for n in range(3 * count)
    ]
    document = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "food"}]}
    (folder / "annotations.json").write_text(json.dumps(document))


def _show(what: str, small: Cost, large: Cost) -> None:
    times = f"{small.seconds:.1f} and {large.seconds:.1f} s ({large.seconds / small.seconds:.1f}×)"
    print(f"{what}: {times}, {small.peak_mb:.0f} and {large.peak_mb:.0f} MB", flush=True)
