import json
import shutil
from types import SimpleNamespace

import pytest

from sweep.choice.verdict import Verdict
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


@pytest.fixture
def proven(monkeypatch):
    """Sweeps take their last arm for the winner and for proven, which tiny models cannot show."""

    def judge(cells, val, *_):
        last = cells[-1].first
        return Verdict("helps", 5.0, (1.0, 9.0), last.bt, last.arm, last.measure, len(val))

    monkeypatch.setattr("sweep.pipeline.choose_winner", lambda cells: cells[-1])
    monkeypatch.setattr("sweep.pipeline.judge", judge)
