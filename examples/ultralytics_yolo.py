"""Ultralytics YOLO as a blursweep trainer. Ultralytics is under the AGPL, so check its terms.

    pip install ultralytics
    blursweep run --data my-dataset/ --epochs 50 --trainer \\
        'python examples/ultralytics_yolo.py {data} {frames} {seed} {epochs} {out} --model my.pt'

It downloads nothing. Give `--model` weights that you have, or a YAML file to start from scratch.
"""

import argparse
import json
import os
from pathlib import Path

parser = argparse.ArgumentParser()
for name, kind in {"data": Path, "frames": Path, "seed": int, "epochs": int, "out": Path}.items():
    parser.add_argument(name, type=kind)
parser.add_argument("--model", default="yolo11n.yaml")
parser.add_argument("--image-size", type=int, default=640)
parser.add_argument("--batch-size", type=int, default=16)
options = parser.parse_args()
if not options.model.endswith(".yaml") and not os.path.isfile(options.model):
    parser.error(f"{options.model} is not here. Download it first, and give its path.")

# Before the import, which would otherwise call out. Its settings stay apart from your own.
(settings_folder := options.data / "ultralytics").mkdir()
os.environ.update(
    YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(settings_folder)
)
from ultralytics import YOLO, settings  # noqa: E402
from ultralytics.data import utils  # noqa: E402

settings.update({name: False for name, value in settings.items() if value is True})  # its loggers
utils.check_font = lambda font: None  # it would fetch one, for plots that we do not draw

last, done = options.out / "train/weights/last.pt", options.out / "trained"
if last.exists() and not done.exists():
    YOLO(last).train(resume=True, data=options.data / "data.yaml")
elif not done.exists():
    YOLO(options.model).train(
        data=options.data / "data.yaml",
        epochs=options.epochs,
        seed=options.seed,
        imgsz=options.image_size,
        batch=options.batch_size,
        nbs=options.batch_size,
        optimizer="AdamW",  # `auto` changes with the number of steps, and so with the subset
        lr0=0.002,
        warmup_bias_lr=0.0,
        patience=0,
        val=False,
        amp=False,  # its check downloads a model
        plots=False,
        workers=int(os.environ.get("OMP_NUM_THREADS", "1")),
        project=options.out,
        name="train",
        exist_ok=True,
    )
done.touch()

# `best.pt` is chosen on `val`, which here is the training set, so the last weights are used.
ids = [
    category["id"]
    for category in json.loads((options.data / "train.json").read_text())["categories"]
]
found = YOLO(last).predict(options.frames, conf=0.001, max_det=100, stream=True, verbose=False)
detections = [
    {
        "file_name": Path(frame.path).name,
        "category_id": ids[int(label)],
        "bbox": [left, top, right - left, bottom - top],
        "score": score,
    }
    for frame in found
    for left, top, right, bottom, score, label in frame.boxes.data.tolist()
]
(options.out / "detections.json").write_text(json.dumps(detections))
