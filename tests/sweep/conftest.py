import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

from sweep.choice.verdict import Verdict
from sweep.trials.results import conditions_of
from tests.support.commands import run
from tests.support.images import write

ODD_CLASS = '=tea <img src=x onerror="document.title=1"> [/b] 50%/..'
LEARNING = [
    "--steps=60",
    "--batch-size=4",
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


@pytest.fixture
def proven(monkeypatch):
    """Sweeps take their last arm for the winner and for proven, which tiny models cannot show."""

    def judge(plan, trials, matches_of):
        last = trials[-1]
        leader = {"bt": last.bt, "arm": last.arm, "measure": last.measure}
        found = {"finding": "helps", "settled": True, "gain": 5.0, "interval": (1.0, 9.0)}
        return Verdict(**leader, **found, frames=16, units=16)

    monkeypatch.setattr("sweep.conclusion.choose_winner", lambda conditions: conditions[-1])
    monkeypatch.setattr(
        "sweep.conclusion.choose_saved", lambda trials, _: conditions_of(trials)[-1]
    )
    monkeypatch.setattr("sweep.conclusion.judge", judge)


@pytest.fixture
def sharpened(scenes, workplace):
    """As tools leave them: PNG files, and all in one folder."""
    for file in scenes.glob("*/*.jpg"):
        pixels = cv2.imread(str(file))
        pixels = cv2.addWeighted(pixels, 2, cv2.blur(pixels, (5, 5)), -1, 0)
        write(Path(f"sharpened/{file.stem}.png"), cv2.imencode(".png", pixels)[1].tobytes())
    return Path("sharpened")
