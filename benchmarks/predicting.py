"""`predict` and `evaluate`, against stock torchvision loops, as whole processes."""

import json
from pathlib import Path

from safetensors.torch import save

from benchmarks.frames import write_jpegs, write_video
from benchmarks.measuring import Cost, python, show
from blur.support.files import write_bytes
from detector.data.coco_form import coco_document
from detector.model.build import build_model, start_from
from detector.recipe import PRESETS, Architecture, Preset
from detector.serve.model_folder import ModelConfig, model_files

_SIZE, _DISTINCT = (2592, 1944), 400
_STOCK_MODEL = """
import cv2, glob, json, sys, torch
from safetensors.torch import load_file
from torchvision.io import decode_image
from detector.model.build import build_model
from detector.recipe import PRESETS
torch.set_grad_enabled(False)
model = build_model(PRESETS[sys.argv[1]], 1).eval()
model.load_state_dict(load_file("model/model.safetensors"))
device = "cuda" if torch.cuda.is_available() else "cpu"
model.to(device)
def detect(image):
    (found,) = model([image.to(device) / 255])
    return found["boxes"].tolist(), found["scores"].tolist()
"""
_ON_FILES = """
for path in sorted(glob.glob("frames/*.jpg")):
    print(path, detect(decode_image(path, mode="RGB")))
"""
_ON_A_VIDEO = """
video, number = cv2.VideoCapture("meal.mp4"), 0
while (frame := video.read()[1]) is not None:
    if number % int(sys.argv[2]) == 0:
        print(detect(torch.from_numpy(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).permute(2, 0, 1)))
    number += 1
"""
_ON_A_SET = """
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth, results = COCO("frames/labels.json"), []
for id, image in truth.imgs.items():
    for (x, y, x2, y2), score in zip(*detect(decode_image("frames/" + image["file_name"]))):
        results.append(dict(image_id=id, category_id=1, bbox=[x, y, x2 - x, y2 - y], score=score))
judge = COCOeval(truth, truth.loadRes(results), "bbox")
judge.evaluate(), judge.accumulate(), judge.summarize()
"""


def write_untrained_model(folder: Path, shape: Architecture) -> None:
    config = ModelConfig(
        architecture=shape,
        classes=["food"],
        category_ids={"food": 1},
        blur_threshold=0,
        score_size=None,
        confidence=0.5,
        synthetic=True,
    )
    start_from(model := build_model(shape, 1), None, 0)
    for name, data in model_files(config, save(model.state_dict())).items():
        write_bytes(folder / name, data)


def run(folder: Path, preset: Preset = "quick", count: int = _DISTINCT) -> None:
    write_untrained_model(folder / "model", PRESETS[preset].architecture)
    write_jpegs(frames := folder / "frames", _DISTINCT, *_SIZE)
    for number in range(_DISTINCT, count):
        (frames / f"{number}.jpg").hardlink_to(frames / f"{number % _DISTINCT}.jpg")
    stock = python("-c", _STOCK_MODEL + _ON_FILES, preset, folder=folder)
    ours = python("-mdetector.predict", "model", "frames", "--out=found", folder=folder)
    show(f"predict with `{preset}` on {count:,} synthetic 5 MP JPEGs", stock.seconds, ours.seconds)


def run_video(folder: Path, minutes: int = 10) -> None:
    def ours(video: str, every: int) -> Cost:
        flags = f"--out={video}-{every}", f"--every={every}"
        return python("-mdetector.predict", "model", video, *flags, folder=folder)

    write_untrained_model(folder / "model", PRESETS["quick"].architecture)
    write_video(folder / "meal.mp4", 60 * minutes, 1920, 1080)
    write_video(folder / "tenth.mp4", 6 * minutes, 1920, 1080)
    costs = {every: ours("meal.mp4", every) for every in (1, 15)}
    for every, cost in costs.items():
        stock = python("-c", _STOCK_MODEL + _ON_A_VIDEO, "quick", 30 * every, folder=folder)
        what = f"{minutes} minutes of synthetic 1080p H.264, --every {every}"
        show(what, stock.seconds, cost.seconds)
    show("memory, against a tenth of it", ours("tenth.mp4", 1).peak_mb, costs[1].peak_mb, "MB")


def run_evaluate(folder: Path) -> None:
    write_untrained_model(folder / "model", PRESETS["quick"].architecture)
    frames = write_jpegs(folder / "frames", _DISTINCT, *_SIZE)
    document = coco_document(frames, {"food": 1, "beverage": 2})
    (folder / "frames/labels.json").write_text(json.dumps(document))
    stock = python("-c", _STOCK_MODEL + _ON_A_SET, "quick", folder=folder)
    for when in ("at first", "once the set is in the index"):
        ours = python("-mdetector.evaluate", "model", "frames", folder=folder)
        show(f"evaluate on {_DISTINCT} synthetic 5 MP JPEGs, {when}", stock.seconds, ours.seconds)
