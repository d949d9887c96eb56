"""Store what a release writes: `python tests/released/make.py COMMIT`, as root, in a checkout.

The archive holds a small synthetic dataset, a finished run with one interrupted training, its
MLflow store, its predictions and the blur index. From format 2 on, it also holds a screened run
with two measures and restored frames. Run this once for each release, and keep them all.
"""

import os
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

HOME = Path("/tmp/released")
RELEASES = ["9f54c61", "a957f1b"]
RECIPE = {
    "weights": "start.safetensors",
    "trainable_layers": 0,
    "image_size": 96,
    "pyramid_channels": 16,
    "head_width": 16,
    "proposals": 10,
    "steps": 100,
    "lr": 0.005,
}
_RECIPE_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in RECIPE.items()]
FLAGS = [
    *("--data=scenes", "--out=run", "--seeds=2", "--control", "--cpus-per-trial=1"),
    *_RECIPE_FLAGS,
]
SCREENED_FLAGS = [
    *("--data=more", "--out=screened", "--grid=0%,30%", "--cpus-per-trial=1"),
    *("--measure", "laplacian", "motion", "--restored=softened", *_RECIPE_FLAGS),
]
# A ResNet-18 with 16 live channels in each layer: 45 MB that pack to almost nothing.
_INPUTS = """
import cv2
import torch
from pathlib import Path
from safetensors.torch import save_file
from detector.data.synthetic import generate
from detector.model.build import build_resnet

generate(Path("scenes"), {"train": 20, "val": 8, "test": 6})
generate(Path("more"), {"train": 20, "val": 16, "test": 4}, seed=1)
Path("softened").mkdir()
for file in Path("more").glob("*/*.jpg"):
    cv2.imwrite(f"softened/{file.name}", cv2.blur(cv2.imread(str(file)), (3, 3)))
torch.manual_seed(0)
weights = build_resnet("resnet18").state_dict()
for value in (value for value in weights.values() if value.ndim > 1):
    live = torch.randint_like(value[:16, :16], -1, 2)
    value.zero_()[:16, :16] = live / live[0].numel() ** 0.5
save_file(weights, "start.safetensors")
"""


def make(commit):
    code = Path("/tmp/released-code")
    for folder in (HOME, code):
        folder.mkdir()
    tree = subprocess.run(["git", "archive", commit], check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", code], input=tree, check=True)
    settings = {"PYTHONPATH": str(code), "XDG_CACHE_HOME": str(HOME / "cache")}

    def python(*words):
        return subprocess.Popen([sys.executable, *words], cwd=HOME, env=os.environ | settings)

    assert python("-c", _INPUTS).wait() == 0
    assert python("-m", "sweep.run", "--grid=0,20", *FLAGS).wait() == 0
    assert python("-m", "detector.predict", "run/model", "scenes/test", "--out=found").wait() == 0
    wider = python("-m", "sweep.run", "--grid=0,20,30", *FLAGS)
    while not any(HOME.glob("run/trials/*/checkpoints/*.ckpt")):
        time.sleep(0.01)
    wider.send_signal(signal.SIGINT)
    wider.wait()

    kept = ["scenes", "start.safetensors", "run", "found", "mlflow.db", "mlruns"]
    if commit != RELEASES[0]:
        assert python("-m", "sweep.run", *SCREENED_FLAGS).wait() == 0
        kept += ["more", "softened", "screened"]
    with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz"), "w:xz", preset=9) as archive:
        for path in [*(HOME / name for name in kept), *HOME.glob("cache/blursweep/*.sqlite")]:
            archive.add(path, path.relative_to(HOME))


if __name__ == "__main__":
    if os.uname().nodename == "released":
        make(sys.argv[1])
    else:  # runs record their host's name
        again = ["sh", "-c", 'hostname released && exec "$@"', "sh", sys.executable, *sys.argv]
        subprocess.run(["unshare", "--uts", *again], check=True)
