import json
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from detector.data.synthetic import generate
from tests.support.commands import run

ODD_CLASS = '=tea <img src=x onerror="document.title=1"> [/b] 50%/..'
LEARNING = [
    "--steps=60",
    "--image-size=96",
    "--trainable-layers=0",
    "--pyramid-channels=48",
    "--lr=0.003",
]


@pytest.fixture(scope="session")
def swept(scenes, tmp_path_factory):
    """One whole sweep, as a user runs it, on data with an awkward class name."""
    home = tmp_path_factory.mktemp("swept")
    data = shutil.copytree(scenes, home / "scenes")
    for path in (data / "annotations").iterdir():
        path.write_text(path.read_text().replace('"beverage"', json.dumps(ODD_CLASS)))
    flags = ["--data", data, "--grid", "0,1,20", "--seeds", "2", "--control", *LEARNING]
    done = run("sweep.run", *flags, cwd=home)
    (folder,) = (home / "runs").iterdir()
    result = json.loads((folder / "result.json").read_text())
    return SimpleNamespace(
        home=home, data=data, flags=flags, folder=folder, result=result, done=done
    )


@pytest.fixture(scope="session")
def mislabelled(tmp_path_factory):
    """Synthetic scenes, most of which are then blurred and labelled wrongly."""
    folder = tmp_path_factory.mktemp("mislabelled")
    generate(folder, {"train": 160, "val": 40})
    labels = folder / "annotations/instances_train.json"
    document = json.loads(labels.read_text())
    random = np.random.default_rng(0)
    for image in document["images"][60:]:
        path = str(folder / "train" / image["file_name"])
        cv2.imwrite(path, cv2.GaussianBlur(cv2.imread(path), (0, 0), 2))
    for annotation in document["annotations"]:
        if annotation["image_id"] > 60:
            annotation["bbox"][:2] = random.integers(0, 150, 2).tolist()
            annotation["category_id"] = 3 - annotation["category_id"]
    labels.write_text(json.dumps(document))
    return folder
