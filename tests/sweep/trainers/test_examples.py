"""The trainers in examples/, for real and through Ray. All frames are synthetic."""

import json
import subprocess
import sys
import sysconfig

import pytest

from detector.data.synthetic import generate
from tests.support.commands import BIN, PROJECT, run
from tests.support.footage import write_mislabelled
from tests.support.images import write

pytestmark = pytest.mark.slow
PLACEHOLDERS = "{data} {frames} {seed} {epochs} {out}"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An environment with ours behind it, so that neither library gets into ours."""
    venv = tmp_path_factory.mktemp("examples") / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(next(venv.glob("lib/*/site-packages")) / "ours.pth", sysconfig.get_path("purelib"))
    install = [BIN / "pip", "--python", venv / "bin/python", "install", "--quiet"]
    subprocess.run([*install, "--no-deps", *WITHOUT_DEPENDENCIES], check=True)
    subprocess.run([*install, *WITH_DEPENDENCIES], check=True)
    return venv / "bin/python"


# Ultralytics asks for an OpenCV that needs a display's libraries.
WITHOUT_DEPENDENCIES, WITH_DEPENDENCIES = ["ultralytics"], ["polars", "transformers", "timm"]


def test_yolo_from_its_yaml_file_finds_a_planted_effect(python, tmp_path):
    """From random weights, since no pretrained ones are at hand."""
    data = write_mislabelled(tmp_path / "data")
    trainer = f"{python} {PROJECT}/examples/ultralytics_yolo.py {PLACEHOLDERS} --image-size 96"
    flags = "--data", data, "--grid=0,6", "--epochs=12", "--fresh-seeds=3", "--json", "--out=run"
    result = json.loads(
        run("sweep.run", *flags, "--trainer", trainer, cwd=tmp_path, timeout=900).stdout
    )
    assert (result["advice"]["action"], result["advice"]["bt"]) == ("drop", 6)
    assert (tmp_path / "run" / result["saved"]["model"] / "train/weights/last.pt").exists()


def test_detr_is_trained_and_scored(python, tmp_path):
    generate(tmp_path / "data", {"train": 32, "val": 8})
    trainer = f"{python} {PROJECT}/examples/huggingface_detector.py {PLACEHOLDERS}"
    trainer += " --image-size 160 --batch-size 2"
    flags = "--data=data", "--grid=0", "--epochs=3", "--json", "--out=run", "--cpus-per-trial=2"
    result = json.loads(run("sweep.run", *flags, "--trainer", trainer, cwd=tmp_path).stdout)
    assert result["best"]["val"]["ap"] > 1
    assert (tmp_path / "run" / result["saved"]["model"] / "model.safetensors").exists()
