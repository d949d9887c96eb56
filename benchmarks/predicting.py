"""`predict` on 5 MP frames, against a stock torchvision loop, as whole processes."""

from pathlib import Path

from safetensors.torch import save

from benchmarks.frames import write_jpegs
from benchmarks.measuring import python, show
from blur.support.files import write_bytes
from detector.model.build import build_model, start_from
from detector.recipe import PRESETS, Architecture, Preset
from detector.serve.model_folder import ModelConfig, model_files

_FRAMES = 400
_STOCK_LOOP = """
import glob, sys, torch
from safetensors.torch import load_file
from torchvision.io import decode_image
from detector.model.build import build_model
from detector.recipe import PRESETS
model = build_model(PRESETS[sys.argv[1]], 1).eval()
model.load_state_dict(load_file("model/model.safetensors"))
device = "cuda" if torch.cuda.is_available() else "cpu"
model.to(device)
with torch.no_grad():
    for path in sorted(glob.glob("frames/*.jpg")):
        (found,) = model([decode_image(path, mode="RGB").to(device) / 255])
        print(path, found["boxes"].tolist(), found["scores"].tolist())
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


def run(folder: Path, preset: Preset = "quick") -> None:
    write_untrained_model(folder / "model", PRESETS[preset].architecture)
    write_jpegs(folder / "frames", _FRAMES, 2592, 1944)
    stock = python("-c", _STOCK_LOOP, preset, folder=folder)
    ours = python("-mdetector.predict", "model", "frames", "--out=found", folder=folder)
    show(
        f"predict with `{preset}` on {_FRAMES} synthetic 5 MP JPEGs, against a stock loop",
        stock.seconds,
        ours.seconds,
    )
