"""A trainer that learns nothing, and answers from a table of the true boxes by each file's digest.

It finds more of them the fewer of its training frames are listed as bad. Its first argument is a
JSON file with `boxes`, `bad`, `calls` (a folder to note each run in) and perhaps a `fault`.
"""

import hashlib
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

script, (data, frames, out) = json.loads(Path(sys.argv[1]).read_text()), map(Path, sys.argv[2:5])
seed, fault = int(sys.argv[5]), script.get("fault")
coco = json.loads((data / "train.json").read_text())


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:32]


trained = [digest(data / image["file_name"]) for image in coco["images"]]
call = {"seed": seed, "trained": trained, "frames": list(map(digest, frames.iterdir()))}
call |= {"more": sys.argv[6:], "found": os.listdir(out), "gpu": os.environ["CUDA_VISIBLE_DEVICES"]}
if fault == "hang":
    call["processes"] = [os.getpid(), subprocess.Popen(["sleep", "600"]).pid]
Path(script["calls"], f".{os.getpid()}").write_text(json.dumps(call))
Path(script["calls"], f".{os.getpid()}").rename(Path(script["calls"], f"{time.time_ns()}.json"))
(data / "images/labels.cache").write_text("beside its data")
(out / "weights.bin").write_text("the model")
print("epoch 1 of 1")
if fault == "hang":
    time.sleep(600)
if fault == "crash" and not call["found"]:
    sys.exit("ValueError: no such layer")

chance = random.Random(0 if fault == "seed" else f"{seed}{trained}")
skill = 0.9 - 0.8 * len(set(trained) & set(script["bad"])) / len(trained)
ids = {category["name"]: category["id"] for category in coco["categories"]}
detections = []
for path in sorted(frames.iterdir()):
    for name, *bbox in script["boxes"][digest(path)]:
        if random.Random(f"{bbox}").random() * 0.9 + chance.random() * 0.1 < skill:
            score = 0.3 + chance.random() / 2 if fault == "cut off" else chance.random() ** 3
            detections.append(
                {"file_name": path.name, "category_id": ids[name], "bbox": bbox, "score": score}
            )
if fault == "as yolo":
    (out / "labels").mkdir()
    for found in detections:
        x, y, width, height = (value / 256 for value in found["bbox"])
        row = (
            [*ids.values()].index(found["category_id"]),
            x + width / 2,
            y + height / 2,
            width,
            height,
        )
        with (out / "labels" / Path(found["file_name"]).with_suffix(".txt")).open("a") as file:
            print(*row, found["score"], file=file)
    sys.exit()
changes = {
    "name": {"file_name": "a.jpg"},
    "class": {"category_id": 0},
    "shares": {"bbox": [0.1] * 4},
}
detections = [found | changes.get(fault, {}) for found in detections if fault != "none"]
if fault != "no file":
    (out / "detections.json").write_text(json.dumps(detections))
